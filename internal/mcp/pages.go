package mcp

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// The most that [Pages] joins, unless it is given limits of its own.
const (
	MaxPages     = 1000
	MaxListBytes = 32 << 20
)

// ErrLongList means that a list has too many pages, or too many bytes in them, to be held whole.
var ErrLongList = errors.New("more than the limit")

// Pages joins the pages of one list into one result.
type Pages struct {
	List List
	// PageLimit and ByteLimit bound a list of several pages. Zero means [MaxPages] and [MaxListBytes].
	PageLimit, ByteLimit int

	first   jsonrpc.Value
	size    int
	private bool // Some page is for these credentials only.
	items   []jsonrpc.Value
	keys    map[string]bool // of the items, since a list that changes between pages can repeat one
	cursors map[string]bool // that were followed, since some servers give the last one for ever
}

// Add takes the result of one page and returns the cursor of the next, or nil after the last.
// Its only error is an [ErrLongList], after which just [Pages.First] is of use.
func (p *Pages) Add(result jsonrpc.Value) (cursor jsonrpc.Value, err error) {
	result = result.Clone()
	cursor = result.Get("nextCursor")
	if p.first == nil {
		p.first = result
		if !cursor.Present() {
			return nil, nil
		}
		p.keys = map[string]bool{}
		p.cursors = map[string]bool{}
	}
	p.size += len(result)
	limit := cmp.Or(p.ByteLimit, MaxListBytes)
	if p.size > limit {
		return nil, p.giveUp(limit, "bytes")
	}
	p.addItems(result)
	p.private = p.private || IsPrivate(result)
	if !cursor.Present() || p.cursors[string(cursor)] {
		return nil, nil
	}
	p.cursors[string(cursor)] = true
	limit = cmp.Or(p.PageLimit, MaxPages)
	if len(p.cursors) >= limit {
		return nil, p.giveUp(limit, "pages")
	}
	return cursor, nil
}

func (p *Pages) addItems(page jsonrpc.Value) {
	for item := range page.Get(p.List.Field()).Items() {
		key := string(item.Get(p.List.Key()))
		if key == "" || !p.keys[key] {
			p.keys[key] = true
			p.items = append(p.items, item)
		}
	}
}

// giveUp frees all pages but the first, and says which limit was passed.
func (p *Pages) giveUp(limit int, unit string) error {
	p.items = nil
	clear(p.keys)
	clear(p.cursors)
	return fmt.Errorf("%s has %w of %d %s", p.List.Method(), ErrLongList, limit, unit)
}

// First returns the first page as the server sent it, with its cursor.
func (p *Pages) First() jsonrpc.Value { return p.first }

// Result returns the whole list. One that came as one page is that page, byte for byte.
func (p *Pages) Result() jsonrpc.Value {
	if p.cursors == nil {
		return p.first
	}
	whole := p.first.Set(nil, "nextCursor").Set(jsonrpc.Array(p.items...), p.List.Field())
	if p.private {
		return AsPrivate(whole)
	}
	return whole
}
