package guard

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

const (
	// noticeLife is how long after a notice a request may still have been issued before it.
	noticeLife = 2 * time.Minute
	// maxRefused bounds the hashes of one notice.
	maxRefused = 1 << 16
)

// A notice is something that the model must read before its requests may run.
//
// A turn's calls can arrive together or seconds apart, and nothing marks where the turn ends. So
// each distinct request is refused once. One that comes again shows that the model has read the refusal.
type notice struct {
	read        bool
	firstGiven  time.Time
	lastRefusal Moment
	refused     map[[sha256.Size]byte]Moment
}

func (n *notice) given() {
	if n.firstGiven.IsZero() {
		n.firstGiven = time.Now()
	}
}

// admits reports whether a request may run. If it may not, the caller must refuse it with the notice.
func (n *notice) admits(r Request, writes bool, now Moment) bool {
	if !n.firstGiven.IsZero() && time.Since(n.firstGiven)-r.Held >= noticeLife {
		n.read = true
		return true
	}
	hash := hashOf(r)
	refusedAt, wasRefused := n.refused[hash]
	switch {
	case wasRefused && !writes && refusedAt < r.Issued:
		// Clients repeat reads by themselves, so this shows nothing about the model.
		return true
	case wasRefused && writes && n.lastRefusal < r.Issued:
		// A request that came along with a newly refused one waits too: that one may be its set-up.
		n.read = true
		n.refused = nil
		return true
	}
	n.given()
	n.lastRefusal = now
	if n.refused == nil {
		n.refused = map[[sha256.Size]byte]Moment{}
	}
	if !wasRefused && len(n.refused) < maxRefused {
		n.refused[hash] = now
	}
	return false
}

// hashOf leaves out what differs each time that a model repeats a request: its _meta and the order of its members.
func hashOf(r Request) [sha256.Size]byte {
	params := canonical(r.Params.Set(nil, mcp.Meta), literal, 0)
	return sha256.Sum256(slices.Concat(jsonrpc.String(r.Method), params))
}

// A correction is the live text of something that the client was given in another wording.
// Calls that can write wait until it was read. A read-only tool runs, and brings it with its result.
type correction struct {
	notice
	text      string
	annotated bool
}

// addTo adds the text to a tool's result, unless a result has brought it already. c may be nil.
func (c *correction) addTo(result jsonrpc.Value) jsonrpc.Value {
	if c == nil || c.read || c.annotated || !result.Get("content").IsArray() {
		return result
	}
	c.annotated = true
	// Some clients show the model the structured content alone, so then the text does not count as given.
	if !result.Get("structuredContent").Present() {
		c.given()
	}
	content := slices.Collect(result.Get("content").Items())
	return result.Set(jsonrpc.Array(append(content, mcp.TextBlock(c.text))...), "content")
}
