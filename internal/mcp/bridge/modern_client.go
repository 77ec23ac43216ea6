package bridge

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// ForModernClient returns the bridge to a legacy server that has not been initialized. The client
// must begin with server/discover, and wait for the answer.
func ForModernClient(toServer, toClient func(jsonrpc.Message)) Bridge {
	return &modernClient{peers: peers{toServer: toServer, toClient: toClient}, subscribers: map[string]int{}}
}

// A modernClient holds a legacy server's session for a client that has none.
type modernClient struct {
	peers

	discovered jsonrpc.Value // the answer to discover; nil until the server is initialized
	info       jsonrpc.Value
	open       jsonrpc.Pending[*request]

	level   mcp.LogLevel      // the severity from which the server was told to log; 0 before that
	levelID jsonrpc.Value     // of the setLevel that it has yet to answer
	held    []jsonrpc.Message // requests that wait for that answer, so that their first logs are not lost

	listeners   []mcp.Listener
	subscribers map[string]int // by URI
}

// A request is what the bridge must remember of a client's request, to translate its reply and its logs.
type request struct {
	id        jsonrpc.Value
	held      bool // it has yet to be sent
	method    string
	level     mcp.LogLevel
	opensURLs bool
}

func (b *modernClient) FromClient(m jsonrpc.Message) {
	switch {
	case m.Kind == jsonrpc.Request:
		b.request(m)
	case m.Method == mcp.Cancelled:
		b.cancel(m)
	case m.Kind == jsonrpc.Notification:
		b.toServer(m)
	}
}

func (b *modernClient) request(m jsonrpc.Message) {
	meta := m.Body.Get(mcp.Meta)
	refusal, ok := CheckMeta(m, meta)
	if ok {
		refusal, ok = CheckServed(m, meta)
	}
	switch {
	case !ok:
		b.toClient(refusal)
	case m.Method == mcp.Discover:
		b.discover(m)
	case m.Method == mcp.Listen:
		b.listen(m)
	case declined(m.Body.Get(inputResponses)):
		b.refuse(m.ID, jsonrpc.CodeInternal, "the server needs the user to open a page first, and that was declined")
	default:
		b.forward(m, meta)
	}
}

func (b *modernClient) discover(m jsonrpc.Message) {
	if b.discovered != nil {
		b.toClient(jsonrpc.NewResult(m.ID, b.discovered))
		return
	}
	b.open.Put(m.ID, &request{id: m.ID.Clone(), method: m.Method})
	b.toServer(handshakeFor(mcp.Legacy, m).Message(m.ID))
}

func (b *modernClient) forward(m jsonrpc.Message, meta jsonrpc.Value) {
	r := &request{
		id:        m.ID.Clone(),
		method:    m.Method,
		level:     mcp.LogLevelOf(meta.Get(mcp.MetaLogLevel)),
		opensURLs: meta.Get(mcp.MetaCapabilities, "elicitation", "url").Present(),
	}
	b.open.Put(r.id, r)
	if r.level > 0 && (b.level == 0 || r.level < b.level) && b.discovered.Get("capabilities", "logging").Present() {
		b.level = r.level
		b.levelID = b.newID()
		b.toServer(jsonrpc.NewRequest(b.levelID, mcp.SetLevel, jsonrpc.Object(jsonrpc.F("level", meta.Get(mcp.MetaLogLevel)))))
	}
	m.Body = withoutMeta(m.Body, mcp.MetaVersion, mcp.MetaCapabilities, mcp.MetaClientInfo, mcp.MetaLogLevel).
		Set(nil, inputResponses).Set(nil, requestState)
	if b.levelID != nil {
		r.held = true
		b.held = append(b.held, m.Clone())
	} else {
		b.toServer(m)
	}
}

func (b *modernClient) cancel(m jsonrpc.Message) {
	id := m.Body.Get("requestId")
	r, open := b.open.Take(id)
	switch {
	case !open:
		b.endListen(id)
	case !r.held:
		b.toServer(m)
	}
}

func (b *modernClient) listen(m jsonrpc.Message) {
	l := mcp.NewListener(m, b.discovered.Get("capabilities"))
	b.listeners = append(b.listeners, l)
	for uri := range l.Filter.Get(mcp.ResourceSubscriptions).Items() {
		b.subscribers[uri.Text()]++
		if b.subscribers[uri.Text()] == 1 {
			b.toServer(jsonrpc.NewRequest(b.newID(), mcp.Subscribe, jsonrpc.Object(jsonrpc.F("uri", uri))))
		}
	}
	b.toClient(l.Acknowledge())
}

func (b *modernClient) endListen(id jsonrpc.Value) {
	i := slices.IndexFunc(b.listeners, func(l mcp.Listener) bool { return id.IsID(l.ID) })
	if i < 0 {
		return
	}
	for uri := range b.listeners[i].Filter.Get(mcp.ResourceSubscriptions).Items() {
		b.subscribers[uri.Text()]--
		if b.subscribers[uri.Text()] == 0 {
			delete(b.subscribers, uri.Text())
			b.toServer(jsonrpc.NewRequest(b.newID(), mcp.Unsubscribe, jsonrpc.Object(jsonrpc.F("uri", uri))))
		}
	}
	b.listeners = slices.Delete(b.listeners, i, i+1)
}

func (b *modernClient) FromServer(m jsonrpc.Message) {
	switch {
	case m.IsReply():
		b.serverReplied(m)
	case m.Kind == jsonrpc.Request && m.Method == mcp.Ping:
		b.toServer(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
	case m.Kind == jsonrpc.Request:
		b.toServer(jsonrpc.NewError(m.ID, jsonrpc.CodeMethodNotFound, fmt.Sprintf(
			"%s is not available: the client speaks only protocol version %s, in which a server cannot send requests",
			m.Method, mcp.LatestModern), nil))
	case m.Method == mcp.Progress, m.Method == mcp.LogMessage && b.wantsLog(mcp.LogLevelOf(m.Body.Get("level"))):
		b.toClient(m)
	default:
		for _, l := range b.listeners {
			if l.Wants(m) {
				b.toClient(l.Tag(m))
			}
		}
	}
}

func (b *modernClient) wantsLog(level mcp.LogLevel) bool {
	for r := range b.open.All() {
		if r.level > 0 && r.level <= level {
			return true
		}
	}
	return false
}

func (b *modernClient) serverReplied(m jsonrpc.Message) {
	r, open := b.open.Take(m.ID)
	switch {
	case m.ID == nil:
		b.toClient(m)
	case open:
		b.toClient(b.upgrade(r, m.WithID(r.id)))
	case m.ID.IsID(b.levelID):
		b.sendHeld()
	}
}

// sendHeld sends the requests that waited for the log level, unless they were cancelled meanwhile.
func (b *modernClient) sendHeld() {
	held := b.held
	b.levelID = nil
	b.held = nil
	for _, m := range held {
		if r, open := b.open.Get(m.ID); open {
			r.held = false
			b.toServer(m)
		}
	}
}

// upgrade turns a legacy reply into a modern one.
func (b *modernClient) upgrade(r *request, m jsonrpc.Message) jsonrpc.Message {
	switch {
	case m.Code() == mcp.CodeUnknownResource:
		m.Body = m.Body.Set(jsonrpc.Int(jsonrpc.CodeInvalidParams), "code")
	case m.Code() == mcp.CodeURLElicitation:
		m = askForPages(r, m)
	case m.Kind == jsonrpc.Error:
	case r.method == mcp.Discover:
		b.initialized(m.Body)
		m.Body = b.discovered
	case mcp.Lookup(r.method).Cacheable:
		m.Body = b.withServerInfo(mcp.Modern.Unconfirmed(m.Body))
	default:
		m.Body = b.withServerInfo(mcp.Modern.Finish(m.Body))
	}
	return m
}

func (b *modernClient) initialized(result jsonrpc.Value) {
	b.info = handshake.ServerInfo(result).Clone()
	b.discovered = b.withServerInfo(mcp.Modern.Unconfirmed(jsonrpc.Object(
		jsonrpc.F("supportedVersions", supportedVersions()),
		jsonrpc.F("capabilities", withoutTasks(result.Get("capabilities"))),
		jsonrpc.F("instructions", result.Get("instructions")))))
	b.toServer(jsonrpc.NewNotification(mcp.Initialized, nil))
}

func (b *modernClient) withServerInfo(result jsonrpc.Value) jsonrpc.Value {
	return result.Set(b.info, mcp.Meta, mcp.MetaServerInfo)
}

// askForPages turns the error "the user must open these pages first" into a result that asks for it.
// The retry needs no state: it is the same request again, as it would be from a legacy client.
func askForPages(r *request, m jsonrpc.Message) jsonrpc.Message {
	var pages []jsonrpc.Field
	for page := range m.Body.Get("data", "elicitations").Items() {
		pages = append(pages, jsonrpc.F("page-"+strconv.Itoa(len(pages)+1), jsonrpc.Object(
			jsonrpc.F("method", jsonrpc.String(mcp.Elicit)), jsonrpc.F("params", page.Set(nil, "elicitationId")))))
	}
	switch {
	case pages == nil || !mcp.Lookup(r.method).MayAskForInput:
		m.Body = m.Body.Set(jsonrpc.Int(jsonrpc.CodeInternal), "code")
	case !r.opensURLs:
		m.Body = m.Body.Set(jsonrpc.Int(mcp.CodeMissingCapability), "code").
			Set(jsonrpc.EmptyObject, "data", "requiredCapabilities", "elicitation", "url")
	default:
		return jsonrpc.NewResult(m.ID, jsonrpc.Object(jsonrpc.F("resultType", jsonrpc.String(inputRequired)), jsonrpc.F(inputRequests, jsonrpc.Object(pages...))))
	}
	return m
}

// declined reports whether the user turned down any of the pages of [askForPages].
func declined(responses jsonrpc.Value) bool {
	for _, response := range responses.Members() {
		if action := response.Get("action"); action.Is("decline") || action.Is("cancel") {
			return true
		}
	}
	return false
}
