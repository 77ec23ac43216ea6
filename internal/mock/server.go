package mock

import (
	"context"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// A server is the [wire.Sink] for what the client sends.
type server struct {
	Options
	stdout, stderr, record io.Writer
	out                    *wire.Writer
	indexed                int
	query                  string     // the name of the first tool
	ok                     wire.Value // the result of a call that asks for nothing
	initOnce               sync.Once
	rootsKnown             chan struct{} // closed once roots is set
	roots                  wire.Value

	inputEnded context.Context
	endInput   context.CancelFunc
	working    sync.WaitGroup

	mu        sync.Mutex
	cancels   map[string]context.CancelFunc // by request id
	asked     map[string]chan wire.Message  // our own requests, by id
	lastAsked int64
	listeners []protocol.Listener
	payloads  map[payloadKey]wire.Value
}

func newServer(o Options, stdout, stderr io.Writer) *server {
	s := &server{
		Options: o, stdout: stdout, stderr: stderr, out: wire.NewWriter(stdout),
		query: o.Name + "_query", ok: protocol.TextResult(o.Name + ": ok"),
		rootsKnown: make(chan struct{}),
		cancels:    map[string]context.CancelFunc{},
		asked:      map[string]chan wire.Message{},
		payloads:   map[payloadKey]wire.Value{},
	}
	s.inputEnded, s.endInput = context.WithCancel(context.Background())
	if o.has(escapes) {
		s.out = wire.NewWriter(prefixed{stdout})
	}
	return s
}

// finish gives open requests a moment, so that a few lines piped into the mock get their replies.
func (s *server) finish() {
	limit := time.AfterFunc(s.Init+s.Tool+20*time.Millisecond, s.endInput)
	defer limit.Stop()
	s.working.Wait()
	_ = s.out.Finish() // nobody is left to tell
}

func (s *server) Flush() { s.out.Flush() }

func (s *server) Send(m wire.Message) {
	if s.record != nil {
		s.note("got", m.Bytes())
	}
	switch m.Kind {
	case wire.Request:
		s.request(m)
	case wire.Notification:
		s.notification(m)
	case wire.Result, wire.Error:
		s.mu.Lock()
		defer s.mu.Unlock()
		if waiter := s.asked[string(m.ID)]; waiter != nil {
			delete(s.asked, string(m.ID))
			waiter <- m.Clone()
		}
	case wire.Batch:
		s.out.Send(wire.NewError(nil, wire.CodeInvalidRequest, "batches are not served", nil))
	}
}

func (s *server) notification(m wire.Message) {
	switch {
	case m.Method == protocol.Cancelled:
		id := m.Body.Get("requestId")
		s.mu.Lock()
		defer s.mu.Unlock()
		if cancel := s.cancels[string(id)]; cancel != nil {
			cancel()
		}
		s.listeners = slices.DeleteFunc(s.listeners, func(l protocol.Listener) bool { return l.ID.Equal(id) })
	case m.Method == protocol.Initialized && s.has(lateRoots):
		go s.learnRoots(s.inputEnded)
	}
}

// eraOf returns the era in which a request is served.
func (s *server) eraOf(m wire.Message) protocol.Era {
	if s.Era == "modern" || s.Era == "both" && protocol.OpeningOf(m).Era == protocol.Modern {
		return protocol.Modern
	}
	return protocol.Legacy
}

func (s *server) request(m wire.Message) {
	era := s.eraOf(m)
	switch {
	case m.Method == protocol.Discover && s.has(exitOnDiscover):
		os.Exit(1)
	case m.Method == protocol.Discover && s.has(muteDiscover), m.Method == protocol.Ping && s.has(mutePing):
		return
	case era == protocol.Modern:
		if refusal, refused := refuseModern(m); refused {
			s.out.Send(refusal)
			return
		}
		s.initialize()
	case m.Method == protocol.Discover, m.Method == protocol.Listen:
		s.out.Send(protocol.NoSuchMethod(m.ID))
		return
	case m.Method == protocol.Initialize:
		s.initialize()
	}

	_, isList := protocol.ListOf(m.Method)
	switch {
	case m.Method == protocol.CallTool:
		s.call(m, era)
	case m.Method == protocol.Listen:
		s.listen(m)
	case m.Method == protocol.Initialize && s.has(earlyRoots):
		s.later(m, func(ctx context.Context, m wire.Message) wire.Message {
			s.learnRoots(ctx)
			return s.answer(m, era)
		})
	case isList && era == protocol.Legacy && s.has(lateRoots):
		s.later(m, func(ctx context.Context, m wire.Message) wire.Message {
			select {
			case <-s.rootsKnown:
			case <-ctx.Done():
			}
			return s.answer(m, era)
		})
	default:
		if reply := s.answer(m, era); reply.Code() != wire.CodeMethodNotFound || !s.has(muteUnknown) {
			s.out.Send(reply)
		}
	}
}

func (s *server) initialize() {
	s.initOnce.Do(func() {
		s.out.Flush()
		sleepUntil(context.Background(), time.Now().Add(s.Init))
	})
}

func refuseModern(m wire.Message) (wire.Message, bool) {
	switch m.Method {
	case protocol.Initialize, protocol.Ping, protocol.SetLevel, protocol.Subscribe, protocol.Unsubscribe:
		return protocol.NoSuchMethod(m.ID), true
	}
	meta := m.Body.Get(protocol.Meta)
	version := meta.Get(protocol.MetaVersion)
	if version == nil || meta.Get(protocol.MetaCapabilities) == nil {
		return invalid(m, "_meta lacks the protocol version or the client's capabilities"), true
	}
	if !version.Is(protocol.LatestModern) {
		data := wire.Object(wire.F("supported", modernVersions()), wire.F("requested", version))
		return wire.NewError(m.ID, protocol.CodeUnsupportedVersion, "Unsupported protocol version", data), true
	}
	return wire.Message{}, false
}

func modernVersions() wire.Value { return wire.Array(wire.String(protocol.LatestModern)) }

func invalid(m wire.Message, why string) wire.Message {
	return wire.NewError(m.ID, wire.CodeInvalidParams, why, nil)
}

// later answers a request on its own goroutine, unless it is cancelled first.
func (s *server) later(m wire.Message, work func(context.Context, wire.Message) wire.Message) {
	m = m.Clone()
	ctx, cancel := context.WithCancel(s.inputEnded)
	s.mu.Lock()
	s.cancels[string(m.ID)] = cancel
	s.mu.Unlock()
	s.working.Go(func() {
		defer cancel()
		reply := work(ctx, m)
		s.mu.Lock()
		delete(s.cancels, string(m.ID))
		s.mu.Unlock()
		if ctx.Err() == nil {
			s.push(reply)
		}
	})
}

func (s *server) push(m wire.Message) {
	s.out.Send(m)
	s.out.Flush()
}

// ask sends the client a request and returns the body of its reply, or nil if ctx ends first.
func (s *server) ask(ctx context.Context, method string, params wire.Value) wire.Value {
	reply := make(chan wire.Message, 1)
	s.mu.Lock()
	id := wire.Int(s.lastAsked) // from 0, as the TypeScript SDK counts
	s.lastAsked++
	s.asked[string(id)] = reply
	s.mu.Unlock()
	s.push(wire.NewRequest(id, method, params))
	select {
	case m := <-reply:
		return m.Body
	case <-ctx.Done():
		s.push(protocol.Cancel(id, "the call has ended"))
		return nil
	}
}

func (s *server) learnRoots(ctx context.Context) {
	roots := s.ask(ctx, protocol.ListRoots, nil).Get("roots")
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.rootsKnown:
	default:
		s.roots = roots
		close(s.rootsKnown)
	}
}

func (s *server) listen(m wire.Message) {
	listener := protocol.NewListener(m, s.capabilities())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
	s.out.Send(listener.Acknowledge())
}

// notify sends a notification. In the modern era a change goes only to those who listen for it.
func (s *server) notify(m wire.Message, era protocol.Era) {
	defer s.out.Flush()
	if _, isChange := protocol.ChangeOf(m.Method); era == protocol.Legacy || !isChange && m.Method != protocol.ResourceUpdated {
		s.out.Send(m)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, listener := range s.listeners {
		if listener.Wants(m) {
			s.out.Send(listener.Tag(m))
		}
	}
}
