package document

import (
	"slices"
	"strconv"
	"strings"
)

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
	load     func() []*Node // gives the children on first use, if they are not there yet

	// These are offsets into the document's text.
	memberStart int // of the whole member or item: its key, or its dash
	keyStart    int // of its key, or of the last part of a dotted one
	start, end  int // of the value

	inBrackets bool // it stands between brackets, so commas set it apart
	bracketed  bool // its children stand between brackets
	fixed      bool // its place is shared or not exactly known, so it cannot be edited
}

// nodeAt returns a null that stands at an offset, for a parser to fill in.
func nodeAt(offset int) *Node {
	return &Node{memberStart: offset, keyStart: offset, start: offset, end: offset}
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
func (n *Node) Is(truth bool) bool { return strings.EqualFold(n.Text(), strconv.FormatBool(truth)) }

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
	if n.load != nil {
		n.children = n.load()
		n.load = nil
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

// Len returns how many items or members n has, duplicates included.
func (n *Node) Len() int { return len(n.childrenOf(n.Kind())) }
