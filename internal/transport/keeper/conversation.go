package keeper

import (
	"math"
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

	open      jsonrpc.Pending[*exchange]
	earlySize int
}

// An exchange is a handshake request or a ping, with its reply. Its id counts down from the top of
// the range that every parser can hold, so it meets no id of any session.
type exchange struct {
	Method    string
	Handshake handshake.Request `json:",omitzero"`
	Reply     []byte            `json:",omitzero"`
	Accepted  bool              `json:",omitzero"`

	sessionID jsonrpc.Value // of the present owner's request, if that has made this one its own
}

func exchangeID(index int) jsonrpc.Value { return jsonrpc.Int(math.MaxInt32 - int64(index)) }

// resume makes a conversation usable that has come from another owner.
func (c *conversation) resume() {
	for i, e := range c.Exchanges {
		e.sessionID = nil
		if e.Reply == nil {
			c.open.Put(exchangeID(i), e)
		}
	}
}

// begin notes a request, and returns it as it is to be sent.
func (c *conversation) begin(request jsonrpc.Message) (*exchange, jsonrpc.Message) {
	e := &exchange{Method: request.Method}
	if mcp.Lookup(request.Method).Kind == mcp.KindHandshake {
		e.Handshake = handshake.RequestOf(request)
	}
	id := exchangeID(len(c.Exchanges))
	c.Exchanges = append(c.Exchanges, e)
	c.open.Put(id, e)
	return e, request.WithID(id)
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
		for i, e := range c.Exchanges {
			if e.Method == mcp.Discover && e.Reply == nil {
				id = exchangeID(i)
			}
		}
	}
	e, found := c.open.Take(id)
	if !found {
		return nil
	}
	e.Reply = reply.WithID(id).Bytes()
	e.Accepted = reply.Kind == jsonrpc.Result &&
		(e.Method == mcp.Initialize || e.Method == mcp.Discover && handshake.IsModernAnswer(reply))
	return e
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
