package bridge

import (
	"fmt"
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// ForLegacyClient returns the bridge to a modern-only server. The client must begin with initialize.
func ForLegacyClient(toServer, toClient func(jsonrpc.Message)) Bridge {
	return &legacyClient{
		ends:      ends{toServer: toServer, toClient: toClient},
		calls:     map[string]*call{},
		questions: map[string]question{},
	}
}

// A legacyClient keeps what a modern server does not: the opening, the log level and the subscriptions.
type legacyClient struct {
	ends

	version string        // the legacy one that the client was given
	meta    jsonrpc.Value // what every modern request must carry
	offers  jsonrpc.Value // the server's capabilities

	calls     map[string]*call    // by the id that the server last saw
	questions map[string]question // by the id that the client saw
	watches   []*watch
}

func (b *legacyClient) FromClient(m jsonrpc.Message) {
	switch {
	case m.IsReply():
		b.answered(m)
	case m.Kind == jsonrpc.Request:
		b.request(m)
	case m.Method == mcp.Initialized:
		b.watchLists()
	case m.Method == mcp.Cancelled:
		b.cancel(m)
	case m.Method != mcp.RootsChanged && m.Method != mcp.Progress: // a modern server takes neither
		b.toServer(m)
	}
}

func (b *legacyClient) request(m jsonrpc.Message) {
	b.reviveWatches()
	switch m.Method {
	case mcp.Initialize:
		b.open(m)
	case mcp.Ping:
		b.toClient(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
	case mcp.SetLevel:
		b.setLevel(m)
	case mcp.Subscribe:
		b.subscribe(m)
	case mcp.Unsubscribe:
		b.unsubscribe(m)
	case mcp.Discover, mcp.Listen:
		b.toClient(mcp.NoSuchMethod(m.ID))
	default:
		m.Body = b.stamp(m.Body)
		c := &call{id: m.ID.Clone(), method: m.Method}
		if mayAsk(m.Method) {
			c.params, c.token = m.Body, m.Body.Get(mcp.Meta, mcp.MetaProgressToken)
		}
		b.calls[string(m.ID)] = c
		b.toServer(m)
	}
}

// stamp returns a copy of params that says who is asking.
func (b *legacyClient) stamp(params jsonrpc.Value) jsonrpc.Value {
	meta := b.meta
	for key, value := range params.Get(mcp.Meta).Members() {
		if meta.Get(key.Text()) == nil {
			meta = meta.Set(value, key.Text())
		}
	}
	return params.Set(meta, mcp.Meta)
}

func (b *legacyClient) open(m jsonrpc.Message) {
	asked := handshake.RequestOf(m)
	opening := handshake.NewRequest(mcp.LatestModern, withoutTasks(asked.Capabilities()), asked.ClientInfo())
	b.version, b.meta = mcp.NegotiateLegacy(asked.Version()), opening.Params.Get(mcp.Meta)
	b.calls[string(m.ID)] = &call{id: m.ID.Clone(), method: m.Method}
	b.toServer(opening.Message(m.ID))
}

// opened turns the server's answer to discover into one to initialize.
func (b *legacyClient) opened(m jsonrpc.Message) jsonrpc.Message {
	versions := m.Body.Get("supportedVersions")
	if !slices.ContainsFunc(slices.Collect(versions.Items()), func(v jsonrpc.Value) bool { return v.Is(mcp.LatestModern) }) {
		return jsonrpc.NewError(m.ID, jsonrpc.CodeInternal,
			fmt.Sprintf("preheat can translate only to protocol version %s, and this server has %s", mcp.LatestModern, versions), nil)
	}
	b.offers = withoutTasks(m.Body.Get("capabilities"))
	info := handshake.ServerInfo(m.Body)
	if !info.IsObject() { // optional in the modern era only
		info = jsonrpc.Value(`{"name":"unnamed","version":"unknown"}`)
	}
	return jsonrpc.NewResult(m.ID, jsonrpc.Object(jsonrpc.F("protocolVersion", jsonrpc.String(b.version)),
		jsonrpc.F("capabilities", b.offers), jsonrpc.F("serverInfo", info), jsonrpc.F("instructions", m.Body.Get("instructions"))))
}

func (b *legacyClient) setLevel(m jsonrpc.Message) {
	level := m.Body.Get("level")
	if severity(level) == 0 {
		b.refuse(m.ID, jsonrpc.CodeInvalidParams, "level must be one of the eight from debug to emergency")
		return
	}
	b.meta = b.meta.Set(level, mcp.MetaLogLevel)
	b.toClient(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
}

func (b *legacyClient) FromServer(m jsonrpc.Message) {
	switch {
	case m.IsReply():
		b.replied(m)
	case m.Kind == jsonrpc.Request:
		b.toServer(mcp.NoSuchMethod(m.ID))
	case m.Method == mcp.Acknowledged:
		b.acknowledged(m)
	case m.Method == mcp.Cancelled:
		b.watchEnded(m.Body.Get("requestId"), m)
	case m.Method == mcp.Progress:
		b.toClient(b.rising(m))
	default:
		m.Body = withoutMeta(m.Body, mcp.MetaSubscription)
		b.toClient(m)
	}
}

func (b *legacyClient) replied(m jsonrpc.Message) {
	c := b.calls[string(m.ID)]
	switch {
	case m.ID == nil:
		b.toClient(m)
		return
	case c == nil:
		b.watchEnded(m.ID, m)
		return
	case m.Kind == jsonrpc.Error:
		if c.method == mcp.ReadResource && m.Code() == jsonrpc.CodeInvalidParams && c.params.Get("uri").IsString() {
			m.Body = m.Body.Set(jsonrpc.Int(mcp.CodeUnknownResource), "code")
		}
	case c.method == mcp.Initialize:
		m = b.opened(m)
	case mayAsk(c.method) && m.Body.Get("resultType").Is(inputRequired):
		b.ask(c, m)
		return
	default:
		m.Body = downgrade(c.method, m.Body, b.version)
	}
	delete(b.calls, string(m.ID))
	b.toClient(m.WithID(c.id))
}
