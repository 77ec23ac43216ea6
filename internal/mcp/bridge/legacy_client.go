package bridge

import (
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// ForLegacyClient returns the bridge to a modern-only server. The client must begin with initialize.
func ForLegacyClient(toServer, toClient func(jsonrpc.Message)) Bridge {
	return &legacyClient{peers: peers{toServer: toServer, toClient: toClient}, byProgressToken: map[string]*call{}}
}

// A legacyClient keeps what a modern server does not: the handshake, the log level and the subscriptions.
type legacyClient struct {
	peers

	version      string        // the legacy one that the client was given
	meta         jsonrpc.Value // what every modern request must carry
	capabilities jsonrpc.Value // the server's capabilities

	// These find the calls that are open.
	byClientID      jsonrpc.Pending[*call]
	byServerID      jsonrpc.Pending[*call]
	byProgressToken map[string]*call

	serverRequests jsonrpc.Pending[serverRequest]
	subscriptions  []*subscription
}

func (b *legacyClient) FromClient(m jsonrpc.Message) {
	switch {
	case m.IsReply():
		b.clientReplied(m)
	case m.Kind == jsonrpc.Request:
		b.request(m)
	case m.Method == mcp.Initialized:
		b.subscribeToLists()
	case m.Method == mcp.Cancelled:
		b.cancel(m)
	case m.Method == mcp.Progress: // it is about a request that only the bridge knows
	case mcp.Lookup(m.Method).In(mcp.Modern):
		b.toServer(m)
	}
}

func (b *legacyClient) request(m jsonrpc.Message) {
	b.renewSubscriptions()
	if !mcp.Lookup(m.Method).In(mcp.Legacy) {
		b.toClient(mcp.NoSuchMethod(m.ID))
		return
	}
	switch m.Method {
	case mcp.Initialize:
		b.initialize(m)
	case mcp.Ping:
		b.toClient(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
	case mcp.SetLevel:
		b.setLevel(m)
	case mcp.Subscribe:
		b.subscribe(m)
	case mcp.Unsubscribe:
		b.unsubscribe(m)
	default:
		m.Body = b.withMeta(m.Body)
		b.begin(m)
		b.toServer(m)
	}
}

// withMeta returns a copy of params that says who is asking.
func (b *legacyClient) withMeta(params jsonrpc.Value) jsonrpc.Value {
	meta := b.meta
	for key, value := range params.Get(mcp.Meta).Members() {
		if meta.Get(key.Text()) == nil {
			meta = meta.Set(value, key.Text())
		}
	}
	return params.Set(meta, mcp.Meta)
}

func (b *legacyClient) initialize(m jsonrpc.Message) {
	discover := handshakeFor(mcp.Modern, m)
	b.version = mcp.NegotiateLegacy(handshake.RequestOf(m).Version())
	b.meta = discover.Params.Get(mcp.Meta)
	b.begin(m)
	b.toServer(discover.Message(m.ID))
}

// discovered turns the server's answer to server/discover into one to initialize.
func (b *legacyClient) discovered(m jsonrpc.Message) jsonrpc.Message {
	if !handshake.Supports(m.Body, mcp.LatestModern) {
		versions := m.Body.Get("supportedVersions")
		return jsonrpc.NewError(m.ID, jsonrpc.CodeInternal,
			fmt.Sprintf("preheat can translate only to protocol version %s, and this server has %s", mcp.LatestModern, versions), nil)
	}
	b.capabilities = withoutTasks(m.Body.Get("capabilities"))
	info := handshake.ServerInfo(m.Body)
	if !info.IsObject() { // optional in the modern era only
		info = jsonrpc.Value(`{"name":"unnamed","version":"unknown"}`)
	}
	result := jsonrpc.Object(jsonrpc.F("protocolVersion", jsonrpc.String(b.version)),
		jsonrpc.F("capabilities", b.capabilities), jsonrpc.F("serverInfo", info), jsonrpc.F("instructions", m.Body.Get("instructions")))
	if mcp.IsPrivate(m.Body) { // A legacy client ignores the mark, but the catalogue must have it.
		result = mcp.AsPrivate(result)
	}
	return jsonrpc.NewResult(m.ID, result)
}

func (b *legacyClient) setLevel(m jsonrpc.Message) {
	level := m.Body.Get("level")
	if mcp.LogLevelOf(level) == 0 {
		b.refuse(m.ID, jsonrpc.CodeInvalidParams, "level must be one of the eight from debug to emergency")
		return
	}
	b.meta = b.meta.Set(level, mcp.MetaLogLevel)
	b.toClient(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
}

func (b *legacyClient) FromServer(m jsonrpc.Message) {
	switch {
	case m.IsReply():
		b.serverReplied(m)
	case m.Kind == jsonrpc.Request:
		b.toServer(mcp.NoSuchMethod(m.ID))
	case m.Method == mcp.Acknowledged:
		b.acknowledged(m)
	case m.Method == mcp.Cancelled:
		b.listenEnded(m.Body.Get("requestId"), m)
	case m.Method == mcp.Progress:
		b.toClient(b.shiftProgress(m))
	default:
		m.Body = withoutMeta(m.Body, mcp.MetaSubscription)
		b.toClient(m)
	}
}

func (b *legacyClient) serverReplied(m jsonrpc.Message) {
	if m.ID == nil {
		b.toClient(m)
		return
	}
	c, found := b.byServerID.Take(m.ID)
	if !found {
		b.listenEnded(m.ID, m)
		return
	}
	c.serverID = nil
	switch {
	case m.Kind == jsonrpc.Error:
		if c.method == mcp.ReadResource && m.Code() == jsonrpc.CodeInvalidParams && c.params.Get("uri").IsString() {
			m.Body = m.Body.Set(jsonrpc.Int(mcp.CodeUnknownResource), "code")
		}
	case c.method == mcp.Initialize:
		m = b.discovered(m)
	case mcp.Lookup(c.method).MayAskForInput && m.Body.Get("resultType").Is(inputRequired):
		b.requestInput(c, m.Body)
		return
	default:
		m.Body = downgrade(c.method, m.Body, b.version)
	}
	b.end(c)
	b.toClient(m.WithID(c.clientID))
}
