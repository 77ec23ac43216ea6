package document

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// parseJSON checks the whole text but builds a container's children only when they are asked for:
// Claude Code keeps many megabytes of history beside its few servers. That is also why this is not
// hujson, which builds a node for every value, and an edit parses the file twice.
func (d *Document) parseJSON() *SyntaxError {
	failure := d.readJSON()
	if failure == nil { // the large files are plain JSON, and need no second copy
		return nil
	}
	d.plain = blankExtras(d.text)
	return d.readJSON()
}

func (d *Document) readJSON() *SyntaxError {
	// Lone surrogates count as invalid UTF-8, and JavaScript writes them when it cuts a string short.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(d.plain), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	value, err := decoder.ReadValue()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return d.jsonError(err)
	}
	end := int(decoder.InputOffset())
	if rest := bytes.TrimLeft(d.plain[end:], space); len(rest) > 0 {
		return &SyntaxError{lineAt(d.text, len(d.plain)-len(rest)), "text follows the end of the JSON; are the outer braces missing, or closed too early?"}
	}
	d.Root = d.jsonNode(end-len(value), end)
	return nil
}

func (d *Document) jsonError(err error) *SyntaxError {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return &SyntaxError{lineAt(d.text, len(bytes.TrimRight(d.text, space))), "the file ends before its brackets or quotes are closed"}
	}
	return &SyntaxError{lineAt(d.text, int(syntax.ByteOffset)), syntax.Err.Error()}
}

// jsonNode converts a value in text that is known to be valid.
func (d *Document) jsonNode(start, end int) *Node {
	n := nodeAt(start)
	n.end = end
	value := d.plain[start:end]
	switch value[0] {
	case 'n':
		n.kind = Null
	case '"':
		n.kind = String
		n.text = unquoteJSON(value)
	case '[':
		n.kind = List
	case '{':
		n.kind = Map
	default:
		n.kind = Scalar
		n.text = string(value)
	}
	if n.kind == List || n.kind == Map {
		n.bracketed = true
		n.load = func() []*Node { return d.jsonChildren(n) }
	}
	return n
}

func (d *Document) jsonChildren(parent *Node) []*Node {
	nextToken := func(offset int) int { return parent.end - len(bytes.TrimLeft(d.plain[offset:parent.end], space+",:")) }
	var children []*Node
	memberStart := nextToken(parent.start + 1)
	for memberStart < parent.end-1 {
		var name string
		valueStart := memberStart
		if parent.kind == Map {
			keyEnd := quoteEnd(d.plain, memberStart)
			name = unquoteJSON(d.plain[memberStart:keyEnd])
			valueStart = nextToken(keyEnd)
		}
		child := d.jsonNode(valueStart, valueEnd(d.plain, valueStart))
		child.Name = name
		child.memberStart = memberStart
		child.keyStart = memberStart
		child.inBrackets = true
		children = append(children, child)
		memberStart = nextToken(child.end)
	}
	return children
}

// valueEnd returns the end of the valid value that starts at i, inside a container.
func valueEnd(plain []byte, i int) int {
	if c := plain[i]; c != '"' && c != '[' && c != '{' {
		return i + bytes.IndexAny(plain[i:], space+",]}")
	}
	depth := 0
	for {
		switch plain[i] {
		case '"':
			i = quoteEnd(plain, i) - 1
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		i++
		if depth == 0 {
			return i
		}
	}
}

func unquoteJSON(literal []byte) string {
	text, _ := jsontext.AppendUnquote(nil, literal) // a lone surrogate becomes U+FFFD
	return string(text)
}

// blankExtras returns the text with spaces for comments and trailing commas, so that offsets hold.
func blankExtras(text []byte) []byte {
	plain := bytes.Clone(text)
	comma := -1 // the offset of the last token, if that was a comma
	for i := 0; i < len(plain); i++ {
		switch plain[i] {
		case ' ', '\t', '\r', '\n':
			continue
		case ',':
			comma = i
			continue
		case '/':
			if end := commentEnd(text, i, JSON); end > i {
				copy(plain[i:end], bytes.Repeat([]byte(" "), end-i))
				i = end - 1
				continue
			}
			return plain // the parser stops here
		case '"':
			i = quoteEnd(plain, i) - 1
		case ']', '}':
			if comma >= 0 {
				plain[comma] = ' '
			}
		}
		comma = -1
	}
	return plain
}
