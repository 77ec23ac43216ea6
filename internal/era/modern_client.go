package era

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/version"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// ForModernClient returns the bridge to a legacy server that has not been initialized. The client
// must begin with server/discover, and wait for the answer.
func ForModernClient(toServer, toClient func(wire.Message)) Bridge {
	return &modernClient{
		ends:        ends{toServer: toServer, toClient: toClient},
		open:        map[string]request{},
		subscribers: map[string]int{},
	}
}

// A modernClient holds a legacy server's session for a client that has none.
type modernClient struct {
	ends

	discovered wire.Value // the answer to discover; nil until the server is initialized
	info       wire.Value
	open       map[string]request

	level   int            // the severity from which the server was told to log; 0 before that
	levelID wire.Value     // of the setLevel that it has yet to answer
	held    []wire.Message // requests that wait for that answer, lest their first logs be lost

	listeners   []protocol.Listener
	subscribers map[string]int // by URI
}

// A request is what its reply and its logs depend on.
type request struct {
	method    string
	level     int
	opensURLs bool
}

func (b *modernClient) FromClient(m wire.Message) {
	switch {
	case m.Kind == wire.Request:
		b.request(m)
	case m.Method == protocol.Cancelled:
		b.cancel(m)
	case m.Kind == wire.Notification:
		b.toServer(m)
	}
}

func (b *modernClient) request(m wire.Message) {
	meta := m.Body.Get(protocol.Meta)
	for _, check := range [...]func(wire.Message, wire.Value) (wire.Message, bool){CheckMeta, CheckServed} {
		if refusal, ok := check(m, meta); !ok {
			b.toClient(refusal)
			return
		}
	}
	switch {
	case m.Method == protocol.Discover:
		b.discover(m)
	case m.Method == protocol.Listen:
		b.listen(m)
	case declined(m.Body.Get(inputResponses)):
		b.refuse(m.ID, wire.CodeInternal, "the server needs the user to open a page first, and that was declined")
	default:
		b.forward(m, meta)
	}
}

func (b *modernClient) discover(m wire.Message) {
	if b.discovered != nil {
		b.toClient(wire.NewResult(m.ID, b.discovered))
		return
	}
	asked := protocol.OpeningOf(m)
	capabilities := withoutTasks(asked.Capabilities()).Set(nil, "roots").Set(nil, "sampling").Set(nil, "elicitation")
	info := asked.ClientInfo()
	if !info.IsObject() { // optional in the modern era only
		info = version.Info()
	}
	b.open[string(m.ID)] = request{method: m.Method}
	b.toServer(protocol.NewOpening(protocol.LatestLegacy, capabilities, info).Request(m.ID))
}

func (b *modernClient) forward(m wire.Message, meta wire.Value) {
	r := request{
		method:    m.Method,
		level:     severity(meta.Get(protocol.MetaLogLevel)),
		opensURLs: meta.Get(protocol.MetaCapabilities, "elicitation", "url").Present(),
	}
	b.open[string(m.ID)] = r
	if r.level > 0 && (b.level == 0 || r.level < b.level) && b.discovered.Get("capabilities", "logging").Present() {
		b.level, b.levelID = r.level, b.newID()
		b.toServer(wire.NewRequest(b.levelID, protocol.SetLevel, wire.Object(wire.F("level", meta.Get(protocol.MetaLogLevel)))))
	}
	m.Body = withoutMeta(m.Body, protocol.MetaVersion, protocol.MetaCapabilities, protocol.MetaClientInfo, protocol.MetaLogLevel).
		Set(nil, inputResponses).Set(nil, requestState)
	if b.levelID != nil {
		b.held = append(b.held, m.Clone())
	} else {
		b.toServer(m)
	}
}

func (b *modernClient) cancel(m wire.Message) {
	id := m.Body.Get("requestId")
	if _, open := b.open[string(id)]; !open {
		b.endListen(id)
		return
	}
	delete(b.open, string(id))
	if i := slices.IndexFunc(b.held, func(held wire.Message) bool { return held.ID.Equal(id) }); i >= 0 {
		b.held = slices.Delete(b.held, i, i+1)
	} else {
		b.toServer(m)
	}
}

func (b *modernClient) listen(m wire.Message) {
	l := protocol.NewListener(m, b.discovered.Get("capabilities"))
	b.listeners = append(b.listeners, l)
	for uri := range l.Filter.Get(protocol.ResourceSubscriptions).Items() {
		if b.subscribers[uri.Text()]++; b.subscribers[uri.Text()] == 1 {
			b.toServer(wire.NewRequest(b.newID(), protocol.Subscribe, wire.Object(wire.F("uri", uri))))
		}
	}
	b.toClient(l.Acknowledge())
}

func (b *modernClient) endListen(id wire.Value) {
	i := slices.IndexFunc(b.listeners, func(l protocol.Listener) bool { return l.ID.Equal(id) })
	if i < 0 {
		return
	}
	for uri := range b.listeners[i].Filter.Get(protocol.ResourceSubscriptions).Items() {
		if b.subscribers[uri.Text()]--; b.subscribers[uri.Text()] == 0 {
			delete(b.subscribers, uri.Text())
			b.toServer(wire.NewRequest(b.newID(), protocol.Unsubscribe, wire.Object(wire.F("uri", uri))))
		}
	}
	b.listeners = slices.Delete(b.listeners, i, i+1)
}

func (b *modernClient) FromServer(m wire.Message) {
	switch {
	case m.IsReply():
		b.replied(m)
	case m.Kind == wire.Request && m.Method == protocol.Ping:
		b.toServer(wire.NewResult(m.ID, wire.EmptyObject))
	case m.Kind == wire.Request:
		b.toServer(wire.NewError(m.ID, wire.CodeMethodNotFound, fmt.Sprintf(
			"%s is not available: the client speaks only protocol version %s, in which a server cannot send requests",
			m.Method, protocol.LatestModern), nil))
	case m.Method == protocol.Progress, m.Method == protocol.LogMessage && b.wantsLog(severity(m.Body.Get("level"))):
		b.toClient(m)
	default:
		for _, l := range b.listeners {
			if l.Wants(m) {
				b.toClient(l.Tag(m))
			}
		}
	}
}

func (b *modernClient) wantsLog(level int) bool {
	for _, r := range b.open {
		if r.level > 0 && r.level <= level {
			return true
		}
	}
	return false
}

func (b *modernClient) replied(m wire.Message) {
	r, open := b.open[string(m.ID)]
	delete(b.open, string(m.ID))
	switch {
	case m.ID == nil:
		b.toClient(m)
	case m.ID.Equal(b.levelID):
		held := b.held
		b.levelID, b.held = nil, nil
		for _, request := range held {
			b.toServer(request)
		}
	case open:
		b.toClient(b.upgrade(r, m))
	}
}

// upgrade turns a legacy reply into a modern one.
func (b *modernClient) upgrade(r request, m wire.Message) wire.Message {
	_, isList := protocol.ListOf(r.method)
	switch {
	case m.Code() == protocol.CodeUnknownResource:
		m.Body = m.Body.Set(wire.Int(wire.CodeInvalidParams), "code")
	case m.Code() == protocol.CodeURLElicitation:
		m = askForPages(r, m)
	case m.Kind == wire.Error:
	case r.method == protocol.Discover:
		b.initialized(m.Body)
		m.Body = b.discovered
	case isList || r.method == protocol.ReadResource:
		m.Body = b.sign(protocol.Modern.Unconfirmed(m.Body))
	default:
		m.Body = b.sign(protocol.Modern.Finish(m.Body))
	}
	return m
}

func (b *modernClient) initialized(result wire.Value) {
	b.info = protocol.ServerInfo(result).Clone()
	b.discovered = b.sign(protocol.Modern.Unconfirmed(wire.Object(
		wire.F("supportedVersions", supportedVersions()),
		wire.F("capabilities", withoutTasks(result.Get("capabilities"))),
		wire.F("instructions", result.Get("instructions")))))
	b.toServer(wire.NewNotification(protocol.Initialized, nil))
}

func (b *modernClient) sign(result wire.Value) wire.Value {
	return result.Set(b.info, protocol.Meta, protocol.MetaServerInfo)
}

// askForPages turns the error "the user must open these pages first" into a result that asks for it.
// The retry needs no state: it is the same request again, as it would be from a legacy client.
func askForPages(r request, m wire.Message) wire.Message {
	var pages []wire.Field
	for page := range m.Body.Get("data", "elicitations").Items() {
		pages = append(pages, wire.F("page-"+strconv.Itoa(len(pages)+1), wire.Object(
			wire.F("method", wire.String(protocol.Elicit)), wire.F("params", page.Set(nil, "elicitationId")))))
	}
	switch {
	case pages == nil || !mayAsk(r.method):
		m.Body = m.Body.Set(wire.Int(wire.CodeInternal), "code")
	case !r.opensURLs:
		m.Body = m.Body.Set(wire.Int(protocol.CodeMissingCapability), "code").
			Set(wire.EmptyObject, "data", "requiredCapabilities", "elicitation", "url")
	default:
		return wire.NewResult(m.ID, wire.Object(wire.F("resultType", wire.String(inputRequired)), wire.F(inputRequests, wire.Object(pages...))))
	}
	return m
}

// declined reports whether the user turned down any of the pages of [askForPages].
func declined(responses wire.Value) bool {
	for _, response := range responses.Members() {
		if action := response.Get("action"); action.Is("decline") || action.Is("cancel") {
			return true
		}
	}
	return false
}
