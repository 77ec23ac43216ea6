package upstream

import (
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/auto"
	"github.com/preheat-mcp/preheat/internal/proxy/turn"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A core is what the parts of an upstream share: the lock, the two ends of the conversation, and
// what those two have agreed.
type core struct {
	name     string
	options  server.Options // with the defaults filled in
	role     Role
	checking bool
	journal  *journal.Journal
	secrets  *secret.Set
	client   Client
	turn     *turn.Turn
	auto     *auto.Chooser

	background    sync.WaitGroup
	clientFlushes atomic.Int32 // how many readers of the server are waiting for the client

	mu              sync.Mutex
	instance        *instance // nil while no process is running or starting
	terms           terms
	clientUnflushed bool
}

func newCore(config Config, role Role, client Client) *core {
	return &core{
		name: config.Server.Name, options: config.Server.WithDefaults(), role: role, checking: config.Checking,
		journal: config.Journal, secrets: config.Secrets, client: client, turn: config.Turn, auto: config.Auto,
	}
}

// terms are the outcome of the handshake so far. Only the [clientHandshake] changes them.
type terms struct {
	request handshake.Request // how the client introduced itself
	client  mcp.Client        // how that client behaves

	result  jsonrpc.Value // the server's answer to the request, cached or live
	live    bool          // a process has given it
	offered jsonrpc.Value // the capabilities that the client was told

	// standingIn means that the client waits no longer for a server of which nothing is cached.
	standingIn bool
	// refusesModern means that the server is known to be legacy, and is not to pass as modern.
	refusesModern bool
}

// declares reports whether the server says that it has a list.
func (t *terms) declares(kind mcp.List) bool {
	return t.result.Get("capabilities", kind.Capability()).Present()
}

// covers reports whether a request is in a version that preheat may answer for the server.
func (t *terms) covers(m jsonrpc.Message) bool {
	if t.request.Era != mcp.Modern {
		return true
	}
	meta := m.Body.Get(mcp.Meta)
	version := meta.Get(mcp.MetaVersion).Text()
	return meta.Get(mcp.MetaCapabilities) != nil && (version == t.request.Version() || handshake.Supports(t.result, version))
}

// do runs f under the lock, and then pushes out whatever it sent. The lock must not be held.
func (c *core) do(f func()) {
	if c.doAndFlushServer(f) {
		c.client.FlushSoon()
	}
}

// doAndFlushServer is the half of do that concerns the server. It reports whether the client is due a flush.
func (c *core) doAndFlushServer(f func()) bool {
	c.mu.Lock()
	f()
	clientUnflushed := c.clientUnflushed
	c.clientUnflushed = false
	link := c.link()
	c.mu.Unlock()
	if link != nil {
		link.Flush()
	}
	return clientUnflushed
}

// link returns the connection to the server, or nil while there is none.
func (c *core) link() transport.Link {
	if c.instance == nil {
		return nil
	}
	return c.instance.link
}

// sendToClient sends the client something that preheat says itself.
func (c *core) sendToClient(m jsonrpc.Message) {
	c.clientUnflushed = true
	c.client.Send(m)
}

// sendToServer sends the running instance a message in the client's era.
func (c *core) sendToServer(m jsonrpc.Message) {
	if c.instance.bridge == nil {
		c.instance.write(m)
		return
	}
	c.instance.bridge.FromClient(m)
	c.clientUnflushed = true // the bridge may have answered by itself
}

// answer gives a request its one reply.
func (c *core) answer(to *call, reply jsonrpc.Message) {
	reply.ID = to.id
	if to.edit != nil {
		reply = to.edit(reply)
	}
	if to.then != nil {
		to.then(reply)
		return
	}
	c.sendToClient(reply)
}

// quote makes an error that may hold a server's words fit to show to a person.
func (c *core) quote(err error) string {
	return text.Clip(c.secrets.Line(err.Error()), 2000)
}
