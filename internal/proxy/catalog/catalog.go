// Package catalog remembers what a server offered, so that a client can be answered before it is up.
//
// Start with [NewStore]. A damaged file is a miss: losing the cache costs one slow start, no more.
//
// An entry has one file, which holds a variant for each origin that it has run in. A variant is
// exact for a session of the same origin. Any other session can only borrow it, and borrow.go
// says when it may.
package catalog

import (
	"bytes"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A Catalogue is a server's own answers to one client. What was not learned, or may not be lent, is absent.
type Catalogue struct {
	Handshake jsonrpc.Value // the result of initialize or server/discover
	Refusal   jsonrpc.Value // the error with which a legacy server met server/discover
	Lists     [mcp.Lists]Answer
	Roots     string // from [Roots], if the server asked for them

	// Borrowed means that it was learned with another program, folder, client, settings or credentials.
	// Find sets it, and Learn ignores it.
	Borrowed bool
	// Confirmed is when the live server last said the same, to within an hour. Find sets it too.
	Confirmed time.Time
}

// Complete reports whether a client can be given its handshake and its tools without the server.
func (c *Catalogue) Complete() bool { return c.Handshake != nil && c.knows(mcp.Tools) }

// knows reports whether a list is known, or the server has none.
func (c *Catalogue) knows(list mcp.List) bool {
	return c.Lists[list].Known() || !c.Handshake.Get("capabilities", list.Capability()).Present()
}

func (c *Catalogue) instructions() string { return c.Handshake.Get("instructions").Text() }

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

func (a Answer) hasItems(list mcp.List) bool {
	for range a.Body.Get(list.Field()).Items() {
		return true
	}
	return false
}

// Same reports whether two answers offer the same items. It ignores cache hints, and also
// their order, since many servers list from a hash map.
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
