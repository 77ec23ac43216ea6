// Package catalog remembers what a server offered, so that a client can be answered before it is up.
//
// Start with [NewStore]. A damaged file is a miss: losing the cache costs one slow start, no more.
package catalog

import (
	"bytes"
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A Catalogue is a server's own answers to one client's opening. What was not learned is absent.
type Catalogue struct {
	Opening jsonrpc.Value // the result of initialize or server/discover
	Refusal jsonrpc.Value // the error with which a legacy server met server/discover
	Lists   [mcp.Lists]Answer
	Roots   string // from [Roots], if the server asked for them

	// Borrowed means that it was learned with another program, folder, client, settings or credentials.
	// Find sets it, and Learn ignores it.
	Borrowed bool
}

// An Answer is a whole list, or the error that a server gave instead. The zero Answer is none.
type Answer struct {
	Body    jsonrpc.Value
	IsError bool
}

// Empty returns a list with no items.
func Empty(list mcp.List) Answer { return Answer{Body: list.Result()} }

// Known reports whether there is an answer.
func (a Answer) Known() bool { return a.Body != nil }

// Items returns the answer's items, in the server's order.
func (a Answer) Items(list mcp.List) []jsonrpc.Value {
	return slices.Collect(a.Body.Get(list.Field()).Items())
}

// Same reports whether two answers offer the same items. Order and cache hints aside, that is:
// many servers list from a hash map.
func (a Answer) Same(b Answer, list mcp.List) bool {
	if a.Body.Equal(b.Body) {
		return true
	}
	sorted := func(answer Answer) []jsonrpc.Value {
		items := answer.Items(list)
		slices.SortFunc(items, func(x, y jsonrpc.Value) int { return bytes.Compare(x, y) })
		return items
	}
	return slices.EqualFunc(sorted(a), sorted(b), jsonrpc.Value.Equal)
}

// Reply returns the answer as the reply to a request.
func (a Answer) Reply(id jsonrpc.Value) jsonrpc.Message {
	if a.IsError {
		return jsonrpc.Message{Kind: jsonrpc.Error, ID: id, Body: a.Body}
	}
	return jsonrpc.NewResult(id, a.Body)
}
