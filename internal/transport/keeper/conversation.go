package keeper

import (
	"math"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// maxEarly bounds the bytes of notifications that wait for the session that will take a process.
const maxEarly = 1 << 20

// A conversation is what a process has been sent and has answered before any call. It goes with the
// process when that changes hands, so that the next owner can go on as if it had begun it.
type conversation struct {
	Exchanges   []*exchange
	Initialized bool      // The server has been sent notifications/initialized.
	StaleRoots  bool      // It may have the roots of an earlier owner.
	Early       [][]byte  // What it has said unasked, and no session has heard.
	Began       time.Time // This is when the process was started.
	Deadline    time.Time // If it is set, an unfinished boot is not carried on past it.
	Installed   bool      // The process is an npx package's installed program, so its boot installs nothing.

	Renumbered int // So many requests have been given an id from the top of the range.

	open      jsonrpc.Pending[*exchange]
	earlySize int
}

// An exchange is a request that is still open, or a handshake with its reply.
type exchange struct {
	ID        jsonrpc.Value // as the server got it
	Method    string
	Handshake handshake.Request `json:",omitzero"`
	Reply     []byte            `json:",omitzero"`
	Accepted  bool              `json:",omitzero"`

	// sessionID is the id of the present owner's request. Without one the reply goes to nobody.
	sessionID jsonrpc.Value
}

// resume makes a conversation usable that has come from another owner.
func (c *conversation) resume() {
	for _, e := range c.Exchanges {
		e.sessionID = nil
		if e.Reply == nil {
			c.open.Put(e.ID, e)
		}
	}
}

// begin notes a request, and returns it as it is to be sent. A handshake, a request without an id and
// one whose id is still in use get a new id. These count down from the top of the range that every
// parser can hold, so they meet no id of any session.
func (c *conversation) begin(request jsonrpc.Message) (*exchange, jsonrpc.Message) {
	e := &exchange{ID: request.ID.Clone(), Method: request.Method}
	isHandshake := mcp.Lookup(request.Method).Kind == mcp.KindHandshake
	if isHandshake {
		e.Handshake = handshake.RequestOf(request)
	}
	if _, inUse := c.open.Get(request.ID); isHandshake || inUse || request.ID == nil {
		e.ID = jsonrpc.Int(math.MaxInt32 - int64(c.Renumbered))
		c.Renumbered++
	}
	c.Exchanges = append(c.Exchanges, e)
	c.open.Put(e.ID, e)
	return e, request.WithID(e.ID)
}

// ping begins an exchange that only shows whether the server reads its input.
func (c *conversation) ping(params jsonrpc.Value) jsonrpc.Message {
	_, request := c.begin(jsonrpc.NewRequest(nil, mcp.Ping, params))
	return request
}

// complete records a reply, and returns its exchange, or nil if it belongs to none.
func (c *conversation) complete(reply jsonrpc.Message) *exchange {
	id := reply.ID
	if id == nil { // Some legacy servers refuse server/discover without naming it.
		for e := range c.open.All() {
			if e.Method == mcp.Discover {
				id = e.ID
			}
		}
	}
	e, found := c.open.Take(id)
	switch {
	case !found:
		return nil
	case e.Handshake.Era == 0:
		c.Exchanges = slices.DeleteFunc(c.Exchanges, func(other *exchange) bool { return other == e })
	default:
		e.Reply = reply.WithID(e.ID).Bytes()
		e.Accepted = reply.Kind == jsonrpc.Result && (e.Method == mcp.Initialize || handshake.IsModernAnswer(reply))
	}
	return e
}

// owesReply reports whether the server has yet to answer a request of this kind.
func (c *conversation) owesReply(kind mcp.Kind) bool {
	for e := range c.open.All() {
		if mcp.Lookup(e.Method).Kind == kind {
			return true
		}
	}
	return false
}

// accepted returns the handshake that the server has accepted, or nil.
func (c *conversation) accepted() *exchange {
	for _, e := range c.Exchanges {
		if e.Accepted {
			return e
		}
	}
	return nil
}

// unclaimed returns an earlier owner's request of this method, or nil.
func (c *conversation) unclaimed(method string) *exchange {
	for _, e := range c.Exchanges {
		if e.Method == method && e.sessionID == nil {
			return e
		}
	}
	return nil
}

// handshakes returns the handshake requests that the server was sent, in order.
func (c *conversation) handshakes() (requests []handshake.Request) {
	for _, e := range c.Exchanges {
		if e.Handshake.Era != 0 {
			requests = append(requests, e.Handshake)
		}
	}
	return requests
}

// save keeps a message for the next owner. Requests get more room, since the server waits for them.
func (c *conversation) save(m jsonrpc.Message) {
	if c.earlySize < maxEarly || m.Kind == jsonrpc.Request && c.earlySize < 2*maxEarly {
		line := m.Bytes()
		c.Early = append(c.Early, line)
		c.earlySize += len(line)
	}
}
