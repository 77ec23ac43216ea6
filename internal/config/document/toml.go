package document

import (
	"errors"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

func (d *Document) parseTOML() *SyntaxError {
	// Only the decoder knows TOML's rules on defining a key twice; only the parser knows offsets.
	if err := toml.Unmarshal(d.text, &struct{}{}); err != nil {
		line := 1
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = located.Position()
		}
		return &SyntaxError{line, strings.TrimPrefix(err.Error(), "toml: ")}
	}
	d.Root = &Node{kind: Map, fixed: true}
	table := d.Root
	var parser unstable.Parser
	for parser.Reset(d.text); parser.NextExpression(); {
		switch expression := parser.Expression(); expression.Kind {
		case unstable.KeyValue:
			d.tomlPair(table, expression, false)
		case unstable.ArrayTable:
			list := tomlTable(d.Root, tomlKeys(expression))
			table = &Node{kind: Map, fixed: true, lead: list.lead}
			list.kind, list.children = List, append(list.children, table)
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
			child = &Node{Name: string(key.Data), kind: Map, fixed: true, lead: int(key.Raw.Offset)}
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
func (d *Document) tomlPair(table *Node, pair *unstable.Node, inline bool) int {
	keys := tomlKeys(pair)
	last := keys[len(keys)-1]
	n := d.tomlValue(pair.Value(), d.skip(int(last.Raw.Offset+last.Raw.Length), " \t="))
	n.Name, n.lead, n.key, n.inline = string(last.Data), int(keys[0].Raw.Offset), int(last.Raw.Offset), inline
	table = tomlTable(table, keys[:len(keys)-1])
	table.children = append(table.children, n)
	return n.end
}

// tomlValue converts the value at start. The parser gives no extent for containers, so it is followed here.
func (d *Document) tomlValue(value *unstable.Node, start int) *Node {
	n := &Node{kind: Scalar, lead: start, key: start, start: start}
	switch value.Kind {
	case unstable.Array:
		n.kind = List
	case unstable.InlineTable:
		n.kind = Map
	case unstable.String:
		n.kind, n.text, n.end = String, string(value.Data), start+int(value.Raw.Length)
		return n
	default:
		n.text, n.end = string(value.Data), start+len(value.Data)
		return n
	}
	next := d.skipComments(start+1, space)
	for it := value.Children(); it.Next(); next = d.skipComments(next, space+",") {
		if n.kind == Map {
			next = d.tomlPair(n, it.Node(), true)
			continue
		}
		item := d.tomlValue(it.Node(), next)
		item.inline, next = true, item.end
		n.children = append(n.children, item)
	}
	n.bracketed, n.end = true, next+1
	return n
}
