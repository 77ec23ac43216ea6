package catalog

import (
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A verdict says whether two catalogues are the same answer.
type verdict uint8

const (
	undecided verdict = iota // One of them lacks a part.
	sameAnswer
	otherAnswer
)

// A comparer compares catalogues. It keeps the digests that it works out, since variants share most answers.
type comparer struct {
	digests map[*byte]string // by the first byte of an answer
}

// compare goes by instructions, tools and prompts. Resources are left out, since they are
// data that changes by itself.
func (c *comparer) compare(a, b *Catalogue) verdict {
	if a.Handshake == nil || b.Handshake == nil {
		return undecided
	}
	if a.instructions() != b.instructions() {
		return otherAnswer
	}
	result := sameAnswer
	for _, list := range []mcp.List{mcp.Tools, mcp.Prompts} {
		x := a.Lists[list]
		y := b.Lists[list]
		switch {
		case !a.knows(list) || !b.knows(list):
			result = undecided
		case !x.Body.Equal(y.Body) && c.digest(x, list) != c.digest(y, list):
			return otherAnswer
		}
	}
	return result
}

func (c *comparer) digest(a Answer, list mcp.List) string {
	if !a.hasItems(list) {
		return ""
	}
	if c.digests == nil {
		c.digests = map[*byte]string{}
	}
	key := &a.Body[0]
	if c.digests[key] == "" {
		c.digests[key] = unorderedDigest(a.Body.Get(list.Field()), 0)
	}
	return c.digests[key]
}

// unorderedDigest hashes a value so that no order counts: not that of members, of items, or of
// the words in a default such as "a,b,c". Many servers build these from a hash map.
func unorderedDigest(v jsonrpc.Value, depth int) string {
	const maxDepth = 64 // Each level scans the ones below it again.
	if depth > maxDepth || !v.IsObject() && !v.IsArray() {
		return string(v)
	}
	var pieces []string
	for item := range v.Items() {
		pieces = append(pieces, unorderedDigest(item, depth+1))
	}
	for name, value := range v.Members() {
		piece := unorderedDigest(value, depth+1)
		if name.Is("default") && value.IsString() {
			words := strings.Split(strings.ReplaceAll(value.Text(), ", ", ","), ",")
			slices.Sort(words)
			piece = strings.Join(words, ",")
		}
		pieces = append(pieces, string(name)+piece)
	}
	slices.Sort(pieces)
	return string(v[:1]) + server.Digest(pieces...)
}

// sameBytes reports whether two catalogues hold the very same answers.
func sameBytes(a, b *Catalogue) bool {
	for list := range mcp.Lists {
		if !a.Lists[list].Body.Equal(b.Lists[list].Body) {
			return false
		}
	}
	return a.Handshake.Equal(b.Handshake) && a.Refusal.Equal(b.Refusal) && a.Roots == b.Roots
}

// sameRelease reports whether the server gave the same version number in both. It is the only
// sign of an upgrade behind a container, a wrapper script or a URL.
func sameRelease(a, b *Catalogue) bool {
	return handshake.ServerInfo(a.Handshake).Get("version").Equal(handshake.ServerInfo(b.Handshake).Get("version"))
}
