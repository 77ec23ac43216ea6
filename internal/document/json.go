package document

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// parseJSON checks the whole text but builds a container's children only when they are asked for:
// Claude Code keeps many megabytes of history beside its few servers.
func (d *Document) parseJSON() error {
	d.bare = blankExtras(d.text)
	decoder := jsonDecoder(d.bare)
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

func jsonDecoder(text []byte) *jsontext.Decoder {
	// Lone surrogates count as invalid UTF-8, and JavaScript writes them when it cuts a string short.
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

func (d *Document) jsonError(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || errors.Is(err, io.ErrUnexpectedEOF) {
		return &SyntaxError{lineAt(d.text, len(bytes.TrimRight(d.text, space))), "the file ends before its brackets or quotes are closed"}
	}
	return &SyntaxError{lineAt(d.text, int(syntax.ByteOffset)), syntax.Err.Error()}
}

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

// loadJSON reads the children of a container, which is known to be valid.
func (d *Document) loadJSON(n *Node) {
	decoder := jsonDecoder(d.bare[n.start:n.end])
	next := func() (start, end int) {
		value, _ := decoder.ReadValue()
		end = n.start + int(decoder.InputOffset())
		return end - len(value), end
	}
	_, _ = decoder.ReadToken()
	for kind := decoder.PeekKind(); kind != ']' && kind != '}'; kind = decoder.PeekKind() {
		child := d.jsonNode(next())
		if key := child; n.kind == Map {
			child = d.jsonNode(next())
			child.Name, child.lead, child.key = key.text, key.start, key.start
		}
		child.inline = true
		n.children = append(n.children, child)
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
