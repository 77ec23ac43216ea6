package document

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

func (d *Document) parseTOML() *SyntaxError {
	// Only the decoder knows TOML's rules on defining a key twice; only the parser knows offsets.
	err := toml.Unmarshal(d.text, &struct{}{})
	if err != nil {
		line := 1
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = located.Position()
		}
		return &SyntaxError{line, strings.TrimPrefix(err.Error(), "toml: ")}
	}
	d.Root = &Node{kind: Map, fixed: true}
	table := d.Root
	var parser unstable.Parser
	parser.Reset(d.text)
	for parser.NextExpression() {
		switch expression := parser.Expression(); expression.Kind {
		case unstable.KeyValue:
			d.tomlPair(table, expression, false)
		case unstable.ArrayTable:
			list := tomlTable(d.Root, tomlKeys(expression))
			table = &Node{kind: Map, fixed: true, memberStart: list.memberStart}
			list.kind = List
			list.children = append(list.children, table)
		default:
			table = tomlTable(d.Root, tomlKeys(expression))
		}
	}
	return nil
}

func tomlKeys(expression *unstable.Node) []*unstable.Node {
	var keys []*unstable.Node
	for it := expression.Key(); it.Next(); {
		keys = append(keys, it.Node())
	}
	return keys
}

// tomlTable follows dotted keys down from table, and makes the tables that they imply.
func tomlTable(table *Node, keys []*unstable.Node) *Node {
	for _, key := range keys {
		table = latest(table)
		child := table.Get(string(key.Data))
		if child == nil {
			child = &Node{Name: string(key.Data), kind: Map, fixed: true, memberStart: int(key.Raw.Offset)}
			table.children = append(table.children, child)
		}
		table = child
	}
	return table
}

// latest returns the table that a name stands for: in an array of tables, the last so far.
func latest(n *Node) *Node {
	if items := n.Items(); len(items) > 0 {
		return items[len(items)-1]
	}
	return n
}

// tomlPair adds a key and its value to table, and returns where they end.
func (d *Document) tomlPair(table *Node, pair *unstable.Node, inBrackets bool) int {
	keys := tomlKeys(pair)
	last := keys[len(keys)-1]
	n := d.tomlValue(pair.Value(), d.skip(int(last.Raw.Offset+last.Raw.Length), " \t="))
	n.Name = string(last.Data)
	n.memberStart = int(keys[0].Raw.Offset)
	n.keyStart = int(last.Raw.Offset)
	n.inBrackets = inBrackets
	table = tomlTable(table, keys[:len(keys)-1])
	table.children = append(table.children, n)
	return n.end
}

// tomlValue converts the value at start.
func (d *Document) tomlValue(value *unstable.Node, start int) *Node {
	n := nodeAt(start)
	switch value.Kind {
	case unstable.Array:
		n.kind = List
		d.tomlChildren(n, value)
	case unstable.InlineTable:
		n.kind = Map
		d.tomlChildren(n, value)
	case unstable.String:
		n.kind = String
		n.text = string(value.Data)
		n.end = start + int(value.Raw.Length)
	default:
		n.kind = Scalar
		n.text = string(value.Data)
		n.end = start + len(value.Data)
	}
	return n
}

// tomlChildren fills in a container. The parser does not say where one ends, so that is found by following its children.
func (d *Document) tomlChildren(n *Node, container *unstable.Node) {
	next := d.skipComments(n.start+1, space)
	for children := container.Children(); children.Next(); {
		if n.kind == Map {
			next = d.tomlPair(n, children.Node(), true)
		} else {
			item := d.tomlValue(children.Node(), next)
			item.inBrackets = true
			n.children = append(n.children, item)
			next = item.end
		}
		next = d.skipComments(next, space+",")
	}
	n.bracketed = true
	n.end = next + 1
}
