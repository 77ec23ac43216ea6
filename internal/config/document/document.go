// Package document reads JSON with comments, TOML and YAML into one kind of tree, and edits them in place.
//
// Start with [Parse]. An edit splices the original text, so every byte that it does not name stays,
// and [Document.Apply] hands back only what parses again.
package document

import (
	"bytes"
	"fmt"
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
	plain    []byte // the text, with JSON's comments and trailing commas blanked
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
	d := &Document{Syntax: syntax, raw: raw, encoding: encodingOf(raw), text: text, plain: text}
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
	lines = lines[:min(line, len(lines))]
	near := "\n" + strings.Join(lines[max(len(lines)-2, 0):], "\n")
	switch {
	case strings.Contains(near, "\n```"):
		return "; remove the Markdown code fence"
	case strings.Contains(near, "\u00a0"):
		return "; replace the no-break space with a plain one"
	case strings.ContainsAny(near, "“”"):
		return "; replace the curly quotes with straight ones"
	case d.Syntax == TOML && d.newline() == "\r":
		return "; end the lines with line feeds, not carriage returns alone"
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
	return nil, &SyntaxError{lineAt(text, at), "the text is not UTF-8, or holds a NUL character; save the file as UTF-8"}
}

// convert changes the encoding of text. It makes no copy of plain UTF-8, since a file may be large.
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
func (d *Document) Line(n *Node) int { return lineAt(d.text, n.memberStart) }

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(offset, len(text))], []byte("\n"))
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
