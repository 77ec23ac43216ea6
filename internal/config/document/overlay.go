package document

import "slices"

// Overlay returns top laid over base. Maps merge key by key, and any other value takes the place of the one under it.
// A merged map is for reading only, since it stands in no document.
func Overlay(base, top *Node) *Node {
	if top == nil {
		return base
	}
	if base.Kind() != Map || top.Kind() != Map {
		return top
	}
	members := base.Members()
	for _, member := range top.Members() {
		members = append(members, Overlay(base.Get(member.Name), member)) // of two with one name, the later counts
	}
	return top.withMembers(members)
}

// Only returns a map with just the named members, for reading only. It returns nil for any other kind.
func (n *Node) Only(names ...string) *Node {
	return n.withMembers(slices.DeleteFunc(n.Members(), func(m *Node) bool { return !slices.Contains(names, m.Name) }))
}

// Without returns a map less the named members, for reading only. It returns nil for any other kind.
func (n *Node) Without(names ...string) *Node {
	return n.withMembers(slices.DeleteFunc(n.Members(), func(m *Node) bool { return slices.Contains(names, m.Name) }))
}

func (n *Node) withMembers(members []*Node) *Node {
	if n.Kind() != Map {
		return nil
	}
	return &Node{Name: n.Name, kind: Map, children: members, fixed: true}
}
