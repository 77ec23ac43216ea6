package document

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

func (d *Document) parseYAML() *SyntaxError {
	var file yaml.Node
	err := yaml.Unmarshal(d.text, &file)
	if err != nil {
		return yamlError(err)
	}
	if len(file.Content) > 0 {
		reader := yamlReader{Document: d, lines: yamlLines(d.text), anchors: map[*yaml.Node]*Node{}}
		d.Root = reader.node(file.Content[0], false)
	}
	return nil
}

func yamlError(err error) *SyntaxError {
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &SyntaxError{Line: 1, Cause: err.Error()}
	}
	// An open quote or a key without its colon is noticed only further on, but the fault is where it began.
	if failure.ContextMsg == "while scanning a quoted scalar" || failure.ContextMsg == "while scanning a simple key" {
		return &SyntaxError{Line: failure.ContextMark.Line, Cause: failure.Message + " " + failure.ContextMsg}
	}
	return &SyntaxError{Line: max(failure.Mark.Line, 1), Cause: failure.Message}
}

// A yamlReader finds the offsets of nodes, for which the parser gives only a line and a column.
type yamlReader struct {
	*Document
	lines   []int
	anchors map[*yaml.Node]*Node
}

// yamlLines returns the offset of each line, by YAML's idea of a line break.
func yamlLines(text []byte) []int {
	lines := []int{0}
	for i, r := range string(text) {
		if strings.ContainsRune("\r\n\u0085\u2028\u2029", r) && !bytes.HasPrefix(text[i:], []byte("\r\n")) {
			lines = append(lines, i+utf8.RuneLen(r))
		}
	}
	return lines
}

func (r yamlReader) offset(source *yaml.Node) int {
	if source.Line < 1 || source.Line > len(r.lines) {
		return len(r.text)
	}
	offset := r.lines[source.Line-1]
	for range source.Column - 1 {
		_, size := utf8.DecodeRune(r.text[offset:])
		offset += size
	}
	return offset
}

// node converts source. What lies under an anchor is fixed, since an edit would show wherever it is used.
func (r yamlReader) node(source *yaml.Node, fixed bool) *Node {
	n := nodeAt(r.offset(source))
	n.fixed = fixed || source.Anchor != "" || source.Style&yaml.TaggedStyle != 0
	switch source.Kind {
	case yaml.AliasNode:
		r.alias(n, source)
	case yaml.ScalarNode:
		r.scalar(n, source)
	default:
		r.container(n, source)
	}
	if source.Anchor != "" {
		r.anchors[source] = n
	}
	return n
}

func (r yamlReader) alias(n *Node, source *yaml.Node) {
	n.end = n.start + len("*"+source.Value)
	n.fixed = true
	if target := r.anchors[source.Alias]; target != nil { // there is none yet for an alias inside its own anchor
		n.kind = target.kind
		n.text = target.text
		n.children = target.children
	}
}

func (r yamlReader) scalar(n *Node, source *yaml.Node) {
	switch source.Tag {
	case "!!null":
		n.kind = Null
	case "!!str":
		n.kind = String
		n.text = source.Value
	default:
		n.kind = Scalar
		n.text = source.Value
	}
	if source.Style == yaml.DoubleQuotedStyle {
		n.end = quoteEnd(r.text, n.start)
		return
	}
	written := source.Value
	if source.Style == yaml.SingleQuotedStyle {
		written = "'" + strings.ReplaceAll(source.Value, "'", "''") + "'"
	}
	onOneLine := (source.Style == 0 || source.Style == yaml.SingleQuotedStyle) && bytes.HasPrefix(r.text[n.start:], []byte(written))
	if onOneLine {
		n.end = n.start + len(written)
	}
	// An empty value can be filled in only right behind its colon.
	if !onOneLine || written == "" && r.at(n.start-1) != ':' {
		n.fixed = true
	}
}

func (r yamlReader) container(n *Node, source *yaml.Node) {
	n.bracketed = source.Style&yaml.FlowStyle != 0
	if n.bracketed {
		n.end++
	}
	if source.Kind == yaml.MappingNode {
		r.members(n, source)
	} else {
		r.items(n, source)
	}
	if n.bracketed {
		n.end = min(r.skipComments(n.end, space+",")+1, len(r.text))
	}
}

// child converts one of a container's values, and extends the container to its end.
func (r yamlReader) child(parent *Node, source *yaml.Node) *Node {
	child := r.node(source, parent.fixed)
	child.inBrackets = parent.bracketed
	parent.end = child.end
	return child
}

func (r yamlReader) items(n *Node, source *yaml.Node) {
	n.kind = List
	for _, value := range source.Content {
		item := r.child(n, value)
		if !n.bracketed {
			item.memberStart = max(skipBack(r.text, item.start)-1, 0)
			item.fixed = item.fixed || r.at(item.memberStart) != '-'
		}
		n.children = append(n.children, item)
	}
}

func (r yamlReader) members(n *Node, source *yaml.Node) {
	n.kind = Map
	var inherited []*Node // by merge keys; they come first, so that the map's own members count over them
	for pair := range slices.Chunk(source.Content, 2) {
		key := pair[0]
		if key.Anchor != "" {
			r.node(key, true)
		}
		member := r.child(n, pair[1])
		if key.Tag == "!!merge" {
			for _, base := range append([]*Node{member}, member.Items()...) {
				inherited = append(base.Members(), inherited...)
			}
			continue
		}
		member.Name = key.Value
		member.memberStart = r.offset(key)
		member.keyStart = member.memberStart
		n.children = append(n.children, member)
	}
	n.children = append(inherited, n.children...)
}
