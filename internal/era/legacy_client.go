package era

import (
	"fmt"
	"slices"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// ForLegacyClient returns the bridge to a modern-only server. The client must begin with initialize.
func ForLegacyClient(toServer, toClient func(wire.Message)) Bridge {
	return &legacyClient{
		ends:      ends{toServer: toServer, toClient: toClient},
		calls:     map[string]*call{},
		questions: map[string]question{},
	}
}

// A legacyClient keeps what a modern server does not: the opening, the log level and the subscriptions.
type legacyClient struct {
	ends

	version string     // the legacy one that the client was given
	meta    wire.Value // what every modern request must carry
	offers  wire.Value // the server's capabilities

	calls     map[string]*call    // by the id that the server last saw
	questions map[string]question // by the id that the client saw
	watches   []*watch
}

func (b *legacyClient) FromClient(m wire.Message) {
	switch {
	case m.IsReply():
		b.answered(m)
	case m.Kind == wire.Request:
		b.request(m)
	case m.Method == protocol.Initialized:
		b.watchLists()
	case m.Method == protocol.Cancelled:
		b.cancel(m)
	case m.Method != protocol.RootsChanged && m.Method != protocol.Progress: // a modern server takes neither
		b.toServer(m)
	}
}

func (b *legacyClient) request(m wire.Message) {
	b.reviveWatches()
	switch m.Method {
	case protocol.Initialize:
		b.open(m)
	case protocol.Ping:
		b.toClient(wire.NewResult(m.ID, wire.EmptyObject))
	case protocol.SetLevel:
		b.setLevel(m)
	case protocol.Subscribe:
		b.subscribe(m)
	case protocol.Unsubscribe:
		b.unsubscribe(m)
	case protocol.Discover, protocol.Listen:
		b.toClient(protocol.NoSuchMethod(m.ID))
	default:
		m.Body = b.stamp(m.Body)
		c := &call{id: m.ID.Clone(), method: m.Method}
		if mayAsk(m.Method) {
			c.params, c.token = m.Body, m.Body.Get(protocol.Meta, protocol.MetaProgressToken)
		}
		b.calls[string(m.ID)] = c
		b.toServer(m)
	}
}

// stamp returns a copy of params that says who is asking.
func (b *legacyClient) stamp(params wire.Value) wire.Value {
	meta := b.meta
	for key, value := range params.Get(protocol.Meta).Members() {
		if meta.Get(key.Text()) == nil {
			meta = meta.Set(value, key.Text())
		}
	}
	return params.Set(meta, protocol.Meta)
}

func (b *legacyClient) open(m wire.Message) {
	asked := protocol.OpeningOf(m)
	opening := protocol.NewOpening(protocol.LatestModern, withoutTasks(asked.Capabilities()), asked.ClientInfo())
	b.version, b.meta = protocol.NegotiateLegacy(asked.Version()), opening.Params.Get(protocol.Meta)
	b.calls[string(m.ID)] = &call{id: m.ID.Clone(), method: m.Method}
	b.toServer(opening.Request(m.ID))
}

// opened turns the server's answer to discover into one to initialize.
func (b *legacyClient) opened(m wire.Message) wire.Message {
	versions := m.Body.Get("supportedVersions")
	if !slices.ContainsFunc(slices.Collect(versions.Items()), func(v wire.Value) bool { return v.Is(protocol.LatestModern) }) {
		return wire.NewError(m.ID, wire.CodeInternal,
			fmt.Sprintf("preheat can translate only to protocol version %s, and this server has %s", protocol.LatestModern, versions), nil)
	}
	b.offers = withoutTasks(m.Body.Get("capabilities"))
	info := protocol.ServerInfo(m.Body)
	if !info.IsObject() { // optional in the modern era only
		info = wire.Value(`{"name":"unnamed","version":"unknown"}`)
	}
	return wire.NewResult(m.ID, wire.Object(wire.F("protocolVersion", wire.String(b.version)),
		wire.F("capabilities", b.offers), wire.F("serverInfo", info), wire.F("instructions", m.Body.Get("instructions"))))
}

func (b *legacyClient) setLevel(m wire.Message) {
	level := m.Body.Get("level")
	if severity(level) == 0 {
		b.refuse(m.ID, wire.CodeInvalidParams, "level must be one of the eight from debug to emergency")
		return
	}
	b.meta = b.meta.Set(level, protocol.MetaLogLevel)
	b.toClient(wire.NewResult(m.ID, wire.EmptyObject))
}

func (b *legacyClient) FromServer(m wire.Message) {
	switch {
	case m.IsReply():
		b.replied(m)
	case m.Kind == wire.Request:
		b.toServer(protocol.NoSuchMethod(m.ID))
	case m.Method == protocol.Acknowledged:
		b.acknowledged(m)
	case m.Method == protocol.Cancelled:
		b.watchEnded(m.Body.Get("requestId"), m)
	case m.Method == protocol.Progress:
		b.toClient(b.rising(m))
	default:
		m.Body = withoutMeta(m.Body, protocol.MetaSubscription)
		b.toClient(m)
	}
}

func (b *legacyClient) replied(m wire.Message) {
	c := b.calls[string(m.ID)]
	switch {
	case m.ID == nil:
		b.toClient(m)
		return
	case c == nil:
		b.watchEnded(m.ID, m)
		return
	case m.Kind == wire.Error:
		if c.method == protocol.ReadResource && m.Code() == wire.CodeInvalidParams && c.params.Get("uri").IsString() {
			m.Body = m.Body.Set(wire.Int(protocol.CodeUnknownResource), "code")
		}
	case c.method == protocol.Initialize:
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
