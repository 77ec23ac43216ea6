package document

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

func (d *Document) parseYAML() *SyntaxError {
	var file yaml.Node
	if err := yaml.Unmarshal(d.text, &file); err != nil {
		failure := &SyntaxError{1, strings.TrimPrefix(err.Error(), "yaml: ")}
		if _, err := fmt.Sscanf(failure.Cause, "line %d:", &failure.Line); err == nil {
			_, failure.Cause, _ = strings.Cut(failure.Cause, ": ")
		}
		return failure
	}
	if len(file.Content) > 0 {
		reader := yamlReader{Document: d, lines: yamlLines(d.text), anchors: map[*yaml.Node]*Node{}}
		d.Root = reader.node(file.Content[0], false)
	}
	return nil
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
	start := r.offset(source)
	n := &Node{lead: start, key: start, start: start, end: start}
	n.fixed = fixed || source.Anchor != "" || source.Style&yaml.TaggedStyle != 0
	switch source.Kind {
	case yaml.AliasNode:
		if target := r.anchors[source.Alias]; target != nil {
			n.kind, n.text, n.children = target.kind, target.text, target.children
		}
		n.end, n.fixed = start+len("*"+source.Value), true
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

func (r yamlReader) scalar(n *Node, source *yaml.Node) {
	switch source.Tag {
	case "!!null":
	case "!!str":
		n.kind, n.text = String, source.Value
	default:
		n.kind, n.text = Scalar, source.Value
	}
	switch rest := r.text[n.start:]; {
	case source.Style == yaml.DoubleQuotedStyle:
		n.end = quoteEnd(r.text, n.start)
	case source.Style == yaml.SingleQuotedStyle:
		quoted := "'" + strings.ReplaceAll(source.Value, "'", "''") + "'"
		n.end, n.fixed = n.start+len(quoted), n.fixed || !bytes.HasPrefix(rest, []byte(quoted))
	case source.Style == 0 && bytes.HasPrefix(rest, []byte(source.Value)):
		n.end, n.fixed = n.start+len(source.Value), n.fixed || source.Value == "" && r.at(n.start-1) != ':'
	default: // it spans lines
		n.fixed = true
	}
	n.end = min(n.end, len(r.text))
}

func (r yamlReader) container(n *Node, source *yaml.Node) {
	n.kind, n.bracketed = List, source.Style&yaml.FlowStyle != 0
	step := 1
	if source.Kind == yaml.MappingNode {
		n.kind, step = Map, 2
	}
	if n.bracketed {
		n.end++
	}
	var merged []*Node
	for i := 0; i < len(source.Content); i += step {
		child := r.node(source.Content[i+step-1], n.fixed)
		child.inline, n.end = n.bracketed, child.end
		switch key := source.Content[i]; {
		case n.kind == List && !n.bracketed:
			child.lead = max(skipBack(r.text, child.start)-1, 0)
			child.fixed = child.fixed || r.at(child.lead) != '-'
		case n.kind == Map && key.Tag == "!!merge":
			for _, base := range append([]*Node{child}, child.Items()...) {
				merged = append(base.Members(), merged...)
			}
			continue
		case n.kind == Map:
			child.Name, child.lead, child.key = key.Value, r.offset(key), r.offset(key)
			if key.Anchor != "" {
				r.node(key, true)
			}
		}
		n.children = append(n.children, child)
	}
	n.children = append(merged, n.children...)
	if n.bracketed {
		n.end = min(r.skipComments(n.end, space+",")+1, len(r.text))
	}
}
