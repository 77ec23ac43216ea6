package document

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// An Edit is a set of changes to a document's text. Edits to different nodes add up by append.
//
// They come in pairs that undo each other to the byte: Replace and Replace, SetHead and SetHead,
// InsertAfter or Append and Remove.
type Edit []splice

type splice struct {
	start, end int
	text       string
}

// Apply returns the document with the edit made, in the same encoding.
func (d *Document) Apply(edit Edit) (*Document, error) {
	if len(edit) == 0 {
		return d, nil
	}
	encoder := d.encoding.NewEncoder().Transformer
	unedited, err := convert(d.text, encoder)
	if err != nil || !bytes.Equal(unedited, d.raw) {
		return nil, errors.New("its text is damaged, and would not be written back as it is")
	}
	slices.SortStableFunc(edit, func(a, b splice) int { return cmp.Or(a.start-b.start, a.end-b.end) })
	text := make([]byte, 0, len(d.text)+1024)
	done := 0 // how much of the old text has been dealt with
	for _, s := range edit {
		if s.start < done || s.end < s.start {
			return nil, errors.New("two changes overlap")
		}
		text = append(text, d.text[done:s.start]...)
		text = append(text, s.text...)
		done = s.end
	}
	raw, err := convert(append(text, d.text[done:]...), encoder)
	if err != nil {
		return nil, err
	}
	edited, err := Parse(raw, d.Syntax)
	if err != nil {
		return nil, fmt.Errorf("the result would not parse: %w", err)
	}
	return edited, nil
}

// Editable reports whether n and its children can be changed in place. An absent node can be added.
func (n *Node) Editable() bool { return n.HeadEditable(len(n.Items())) }

// HeadEditable reports whether [Document.SetHead] can replace the first count items of a list.
// The others may be written in any way. An absent list can be added.
func (n *Node) HeadEditable(count int) bool {
	head := n.Items()[:min(count, len(n.Items()))]
	return n == nil || !n.fixed && !slices.ContainsFunc(head, func(item *Node) bool { return item.fixed })
}

// Source returns a value as it is written.
func (d *Document) Source(n *Node) string { return string(d.text[n.start:n.end]) }

// Literal returns a string as it can be written anywhere else in the document: as it stands, if that is safe.
func (d *Document) Literal(n *Node) string {
	source := d.Source(n)
	risky := "\t\r\n"
	if d.Syntax == YAML && source == n.text { // no quotes shield it
		risky += ",:?#[]{}"
	}
	if n.kind != String || strings.ContainsAny(source, risky) || source == "-" {
		return Quote(n.text)
	}
	return source
}

// Quote writes a string so that it means the same in all three syntaxes.
func Quote(s string) string {
	quoted := []byte{'"'}
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			quoted = append(quoted, '\\', byte(r))
		case r <= 0xffff && !unicode.IsPrint(r):
			quoted = fmt.Appendf(quoted, `\u%04x`, r)
		default:
			quoted = append(quoted, string(r)...)
		}
	}
	return string(append(quoted, '"'))
}

// ListOf writes a list of literals on one line.
func ListOf(literals ...string) string { return "[" + strings.Join(literals, ", ") + "]" }

// Replace puts a literal in the place of a value. In YAML either may be empty, for null.
func (d *Document) Replace(n *Node, literal string) Edit {
	if literal != "" && (n.start == n.end || n.isBlock()) {
		literal = " " + literal
	}
	switch {
	case n.isBlock():
		colon := n.keyStart + bytes.IndexByte(d.text[n.keyStart:], ':') + 1
		return Edit{{colon, colon, literal}, {skipBack(d.text, n.start), n.end, ""}}
	case literal == "" && d.at(n.start-1) == ' ':
		return Edit{{n.start - 1, n.end, ""}}
	}
	return Edit{{n.start, n.end, literal}}
}

func (n *Node) isBlock() bool { return (n.kind == List || n.kind == Map) && !n.bracketed }

// SetHead replaces the first count items of a list by literals.
func (d *Document) SetHead(list *Node, count int, literals ...string) Edit {
	items := list.Items()
	if count == len(items) && len(literals) == 0 && (list.isBlock() || d.isPadded(list)) {
		return d.Replace(list, "[]")
	}
	var edit Edit
	switch inserted := strings.Join(literals, ", "); {
	case len(literals) == 0:
	case list.isBlock():
		firstDash := list.start
		indent, _ := d.indent(firstDash)
		for _, literal := range literals {
			edit = append(edit, splice{firstDash, firstDash, "- " + literal + d.newline() + indent})
		}
	case count == len(items):
		edit = Edit{{list.start + 1, list.start + 1, inserted}}
	default:
		first := d.skip(list.start+1, space)
		gap := string(d.text[list.start+1 : first])
		if !strings.ContainsAny(gap, "\r\n") {
			gap = " "
		}
		edit = Edit{{first, first, inserted + "," + gap}}
	}
	for _, item := range items[:count] {
		edit = append(edit, d.cut(item)...)
	}
	return edit
}

// isPadded reports whether only white space stands around a container's children, some of it before the first.
// If an edit put the children into an empty container, then it added that white space too, and undoing it takes both.
func (d *Document) isPadded(n *Node) bool {
	children := n.childrenOf(n.kind)
	if len(children) == 0 || children[0].memberStart == n.start+1 {
		return false
	}
	next := d.skip(n.start+1, space)
	for _, child := range children {
		if next != child.memberStart {
			return false
		}
		next = d.skip(child.end, space+",")
	}
	return next == n.end-1
}

// cut deletes a child with what sets it apart from the next. Comments stay.
func (d *Document) cut(child *Node) Edit {
	if !child.inBrackets {
		return Edit{{child.memberStart, d.skip(child.end, space), ""}}
	}
	edit := Edit{{child.memberStart, child.end, ""}}
	if comma := d.skipComments(child.end, space); d.at(comma) == ',' {
		edit = append(edit, splice{comma, d.skip(comma+1, space), ""})
	}
	return edit
}
