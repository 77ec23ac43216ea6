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
	if d.readJSON() == nil { // the large files are plain JSON, and need no second copy
		return nil
	}
	d.bare = blankExtras(d.text)
	return d.readJSON()
}

func (d *Document) readJSON() *SyntaxError {
	// Lone surrogates count as invalid UTF-8, and JavaScript writes them when it cuts a string short.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(d.bare), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	value, err := decoder.ReadValue()
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return d.jsonError(err)
	}
	end := int(decoder.InputOffset())
	if rest := bytes.TrimLeft(d.bare[end:], space); len(rest) > 0 {
		return &SyntaxError{lineAt(d.text, len(d.bare)-len(rest)), "text follows the end of the JSON; are the outer braces missing, or closed too early?"}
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
	n := &Node{lead: start, key: start, start: start, end: end}
	switch value := d.bare[start:end]; value[0] {
	case 'n':
	case '"':
		n.kind, n.text = String, unquoteJSON(value)
	case '[':
		n.kind, n.bracketed, n.load = List, true, func() { d.loadJSON(n) }
	case '{':
		n.kind, n.bracketed, n.load = Map, true, func() { d.loadJSON(n) }
	default:
		n.kind, n.text = Scalar, string(value)
	}
	return n
}

func (d *Document) loadJSON(n *Node) {
	after := func(i int) int { return n.end - len(bytes.TrimLeft(d.bare[i:n.end], space+",:")) }
	for lead := after(n.start + 1); lead < n.end-1; {
		name, start := "", lead
		if n.kind == Map {
			end := quoteEnd(d.bare, lead)
			name, start = unquoteJSON(d.bare[lead:end]), after(end)
		}
		child := d.jsonNode(start, valueEnd(d.bare, start))
		child.Name, child.lead, child.key, child.inline = name, lead, lead, true
		n.children, lead = append(n.children, child), after(child.end)
	}
}

// valueEnd returns the end of the valid value that starts at i, inside a container.
func valueEnd(bare []byte, i int) int {
	if c := bare[i]; c != '"' && c != '[' && c != '{' {
		return i + bytes.IndexAny(bare[i:], space+",]}")
	}
	for depth := 0; ; {
		switch bare[i] {
		case '"':
			i = quoteEnd(bare, i) - 1
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		if i++; depth == 0 {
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
	bare := bytes.Clone(text)
	comma := -1 // the comma that the last token was
	for i := 0; i < len(bare); i++ {
		switch bare[i] {
		case ' ', '\t', '\r', '\n':
			continue
		case ',':
			comma = i
			continue
		case '/':
			if end := commentEnd(text, i, JSON); end > i {
				copy(bare[i:end], bytes.Repeat([]byte(" "), end-i))
				i = end - 1
				continue
			}
			return bare // the parser stops here
		case '"':
			i = quoteEnd(bare, i) - 1
		case ']', '}':
			if comma >= 0 {
				bare[comma] = ' '
			}
		}
		comma = -1
	}
	return bare
}
