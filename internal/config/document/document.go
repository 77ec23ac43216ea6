// Package document reads JSON with comments, TOML and YAML into one kind of tree, and edits them in place.
//
// Start with [Parse]. An edit splices the original text, so every byte that it does not name stays,
// and [Document.Apply] hands back only what parses again.
package document

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Syntax is a file format.
type Syntax int

// The syntaxes. JSON may have comments and trailing commas.
const (
	JSON Syntax = iota
	TOML
	YAML
)

// A Document is a parsed file. It is not safe for concurrent use.
type Document struct {
	Root   *Node // nil if the file holds nothing
	Syntax Syntax

	raw      []byte // as saved
	encoding encoding.Encoding
	text     []byte // UTF-8 with no byte order mark; all offsets point into it
	bare     []byte // the text, with JSON's comments and trailing commas blanked
}

// A SyntaxError says where and why a file cannot be read.
type SyntaxError struct {
	Line  int
	Cause string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Cause) }

// Parse reads a file's bytes. Its error is a [*SyntaxError].
func Parse(raw []byte, syntax Syntax) (*Document, error) {
	text, err := Decode(raw)
	if err != nil {
		return nil, err
	}
	if syntax != JSON && separators(text) > maxValues {
		return nil, &SyntaxError{Line: 1, Cause: "it has more than the limit of about 500,000 values for a TOML or YAML file"}
	}
	d := &Document{Syntax: syntax, raw: raw, encoding: encodingOf(raw), text: text, bare: text}
	var failure *SyntaxError
	switch syntax {
	case JSON:
		failure = d.parseJSON()
	case TOML:
		failure = d.parseTOML()
	case YAML:
		failure = d.parseYAML()
	}
	if failure != nil {
		failure.Cause += d.hint(failure.Line)
		return nil, failure
	}
	return d, nil
}

// hint names what pasting from a web page or a chat has left at or just before a line that does not parse.
// The parsers' own words for these are obscure, and some of it cannot be seen.
func (d *Document) hint(line int) string {
	lines := strings.SplitN(string(d.text), "\n", line+1)
	switch near := "\n" + strings.Join(lines[min(max(line-2, 0), len(lines)):min(line, len(lines))], "\n"); {
	case strings.Contains(near, "\n```"):
		return "; remove the Markdown code fence"
	case strings.Contains(near, "\u00a0"):
		return "; replace the no-break space with a plain one"
	case strings.ContainsAny(near, "“”"):
		return "; replace the curly quotes with straight ones"
	case d.Syntax == YAML && strings.Contains(near, "\n\t"):
		return "; indent with spaces, not tabs"
	}
	return ""
}

// Decode returns a file's text as UTF-8 with no byte order mark.
func Decode(raw []byte) ([]byte, error) {
	text, err := convert(raw, encodingOf(raw).NewDecoder().Transformer)
	if err == nil && utf8.Valid(text) && bytes.IndexByte(text, 0) < 0 {
		return text, nil
	}
	at := max(bytes.IndexFunc(text, func(r rune) bool { return r == 0 || r == utf8.RuneError }), 0)
	return nil, &SyntaxError{lineAt(text, at), "the text is not UTF-8; save the file as UTF-8"}
}

// convert spares a file in plain UTF-8, which may be large, a copy.
func convert(text []byte, t transform.Transformer) ([]byte, error) {
	if t == transform.Nop {
		return text, nil
	}
	text, _, err := transform.Bytes(t, text)
	return text, err
}

// encodingOf goes by the byte order mark, which an edited file gets back.
func encodingOf(raw []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(raw, []byte("\xef\xbb\xbf")):
		return unicode.UTF8BOM
	case bytes.HasPrefix(raw, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(raw, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return encoding.Nop
}

// Bytes returns the file as it is saved.
func (d *Document) Bytes() []byte { return d.raw }

// Line returns the line on which n starts.
func (d *Document) Line(n *Node) int { return lineAt(d.text, n.lead) }

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
}

// A Kind is the type of a [Node].
type Kind int

// The kinds. A Scalar is a number, a boolean or a date.
const (
	Null Kind = iota
	String
	Scalar
	List
	Map
)

// A Node is one value. A nil Node is one that is absent, and reads as null.
type Node struct {
	Name string // its key, if it is in a map

	kind     Kind
	text     string
	children []*Node
	load     func() // fills in children on first use

	lead, key  int  // where the whole member or item starts, and the last part of a dotted key
	start, end int  // the value
	inline     bool // it stands between brackets, so commas set it apart
	bracketed  bool // its children do
	fixed      bool // its place is shared or not exactly known, so it cannot be edited
}

// Kind returns n's type.
func (n *Node) Kind() Kind {
	if n == nil {
		return Null
	}
	return n.kind
}

// Text returns a string's value, or a scalar as written. It is empty for other kinds.
func (n *Node) Text() string {
	if n == nil {
		return ""
	}
	return n.text
}

// Is reports whether n says true, or false, as a boolean or as a string.
func (n *Node) Is(truth bool) bool { return strings.EqualFold(n.Text(), fmt.Sprint(truth)) }

// Items returns the items of a list.
func (n *Node) Items() []*Node { return n.childrenOf(List) }

// Members returns the members of a map in order. Of duplicates only the last is there.
func (n *Node) Members() []*Node {
	members := n.childrenOf(Map)
	last := make(map[string]*Node, len(members))
	for _, member := range members {
		last[member.Name] = member
	}
	return slices.DeleteFunc(slices.Clone(members), func(m *Node) bool { return last[m.Name] != m })
}

func (n *Node) childrenOf(kind Kind) []*Node {
	if n == nil || n.kind != kind {
		return nil
	}
	if load := n.load; load != nil {
		n.load = nil
		load()
	}
	return n.children
}

// Get follows keys down through maps.
func (n *Node) Get(path ...string) *Node {
	if len(path) == 0 {
		return n
	}
	for _, member := range slices.Backward(n.childrenOf(Map)) {
		if member.Name == path[0] {
			return member.Get(path[1:]...)
		}
	}
	return nil
}

// First returns the first of the named members that is there and not null.
func (n *Node) First(names ...string) *Node {
	for _, name := range names {
		if member := n.Get(name); member.Kind() != Null {
			return member
		}
	}
	return nil
}

// Texts returns the text of each item of a list.
func (n *Node) Texts() []string {
	var texts []string
	for _, item := range n.Items() {
		texts = append(texts, item.text)
	}
	return texts
}

// maxValues bounds memory, since the TOML and YAML parsers take hundreds of bytes for each value.
const maxValues = 500_000

// separators counts what may start a value.
func separators(text []byte) (n int) {
	for _, c := range text {
		if c == ':' || c == '=' || c == ',' || c == '[' || c == '-' {
			n++
		}
	}
	return n
}
