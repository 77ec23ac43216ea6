package document

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
)

// Set gives a map's member a value, and adds the member if need be. It returns nil if it finds no safe place.
func (d *Document) Set(parent *Node, name, literal string) Edit {
	if member := parent.Get(name); member != nil {
		if !member.Editable() {
			return nil
		}
		return d.Replace(member, literal)
	}
	for _, member := range slices.Backward(parent.Members()) {
		if !member.fixed && !member.isBlock() {
			return d.InsertAfter(member, name, literal)
		}
	}
	return nil
}

// InsertAfter adds a member after sibling, or an item if name is empty. The name must need no quotes.
// A JSON literal may be laid out with line feeds and tabs, which become the file's own.
func (d *Document) InsertAfter(sibling *Node, name, literal string) Edit {
	added := d.member(sibling, name, literal)
	indent, alone := d.indent(sibling.memberStart)
	end := lineEnd(d.text, sibling.end)
	if !sibling.inBrackets {
		if !alone { // it follows the dash of a YAML item
			indent = strings.Repeat(" ", sibling.memberStart-lineStart(d.text, sibling.memberStart))
		}
		return Edit{{end, end, d.newline() + indent + added}}
	}
	// A comment on the sibling's line is to stay on that line.
	if rest := d.skip(sibling.end, " \t,"); !alone || rest < end {
		return Edit{{sibling.end, sibling.end, ", " + flatten(added)}}
	}
	return Edit{{sibling.end, sibling.end, "," + d.layOut("\n"+added, indent)}}
}

// member writes a member in the file's syntax. In TOML it gets the same dotted prefix as its sibling.
func (d *Document) member(sibling *Node, name, literal string) string {
	switch {
	case name == "":
		return literal
	case d.Syntax == JSON:
		return Quote(name) + ": " + literal
	case d.Syntax == TOML:
		return string(d.text[sibling.memberStart:sibling.keyStart]) + name + " = " + literal
	}
	return name + ": " + literal
}

// Append is like [Document.InsertAfter] for the end of a JSON container, which may be empty.
// For a nil container it gives an empty document its root.
func (d *Document) Append(container *Node, name, literal string) Edit {
	if container == nil {
		return Edit{{0, 0, d.layOut(literal+"\n", "")}}
	}
	if children := container.childrenOf(container.kind); len(children) > 0 {
		return d.InsertAfter(children[len(children)-1], name, literal)
	}
	added := d.member(nil, name, literal)
	inside := container.start + 1
	indent, alone := d.indent(container.memberStart)
	if !alone || container.end > inside+1 {
		return Edit{{inside, inside, flatten(added)}}
	}
	return Edit{{inside, inside, d.layOut(strings.ReplaceAll("\n"+added, "\n", "\n\t")+"\n", indent)}}
}

// layOut gives the line feeds and tabs in text the line breaks and indentation of the file.
func (d *Document) layOut(text, indent string) string {
	var step string
	if members := d.Root.Members(); len(members) > 0 {
		step, _ = d.indent(members[0].memberStart)
	}
	return strings.NewReplacer("\n", d.newline()+indent, "\t", cmp.Or(step, "  ")).Replace(text)
}

// flatten puts text that was laid out with line feeds and tabs on one line.
func flatten(text string) string {
	return strings.NewReplacer(",\n", ", ", "\n", "", "\t", "").Replace(text)
}

// Remove takes a child out of its parent, or the root out of the document if parent is nil.
// It returns nil for a YAML member that shares its line with a dash.
func (d *Document) Remove(parent, child *Node) Edit {
	if parent == nil {
		end := child.end
		if bytes.HasPrefix(d.text[end:], []byte(d.newline())) {
			end += len(d.newline())
		}
		return Edit{{child.start, end, ""}}
	}
	if !child.inBrackets {
		start := lineStart(d.text, child.memberStart)
		if _, alone := d.indent(child.memberStart); !alone || start == 0 {
			return nil
		}
		return Edit{{len(bytes.TrimSuffix(d.text[:start-1], []byte("\r"))), child.end, ""}}
	}
	if parent.Len() == 1 && parent.bracketed && d.isPadded(parent) {
		return Edit{{parent.start + 1, parent.end - 1, ""}}
	}
	comma := skipBack(d.plain, child.memberStart) - 1
	switch {
	case d.at(comma) != ',':
		return d.cut(child)
	case comma+1 == skipBack(d.text, child.memberStart):
		return Edit{{comma, child.end, ""}}
	}
	return Edit{{comma, comma + 1, ""}, {child.memberStart, child.end, ""}} // a comment lies between
}
