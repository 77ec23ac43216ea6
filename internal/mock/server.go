package mock

import (
	"context"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// A server is the [jsonrpc.Sink] for what the client sends.
type server struct {
	Options
	stdout, stderr, record io.Writer
	out                    *jsonrpc.Writer
	indexed                int
	query                  string        // the name of the first tool
	ok                     jsonrpc.Value // the result of a call that asks for nothing
	initOnce               sync.Once
	rootsKnown             chan struct{} // closed once roots is set
	roots                  jsonrpc.Value

	inputEnded context.Context
	endInput   context.CancelFunc
	working    sync.WaitGroup

	mu        sync.Mutex
	cancels   map[string]context.CancelFunc         // by request id
	asked     jsonrpc.Pending[chan jsonrpc.Message] // the mock's own requests
	nextID    int64
	listeners []mcp.Listener
	payloads  map[payloadKey]jsonrpc.Value
}

func newServer(o Options, stdout, stderr io.Writer) *server {
	s := &server{
		Options: o, stdout: stdout, stderr: stderr, out: jsonrpc.NewWriter(stdout),
		query: o.Name + "_query", ok: mcp.TextResult(o.Name + ": ok"),
		rootsKnown: make(chan struct{}),
		cancels:    map[string]context.CancelFunc{},
		payloads:   map[payloadKey]jsonrpc.Value{},
	}
	s.inputEnded, s.endInput = context.WithCancel(context.Background())
	if o.has(escapes) {
		s.out = jsonrpc.NewWriter(prefixed{stdout})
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

func (s *server) Send(m jsonrpc.Message) {
	if s.record != nil {
		s.addToRecord("got", m.Bytes())
	}
	switch m.Kind {
	case jsonrpc.Request:
		s.request(m)
	case jsonrpc.Notification:
		s.notification(m)
	case jsonrpc.Result, jsonrpc.Error:
		s.mu.Lock()
		defer s.mu.Unlock()
		waiter, found := s.asked.Take(m.ID)
		if found {
			waiter <- m.Clone()
		}
	case jsonrpc.Batch:
		s.out.Send(jsonrpc.NewError(nil, jsonrpc.CodeInvalidRequest, "batches are not served", nil))
	}
}

func (s *server) notification(m jsonrpc.Message) {
	switch {
	case m.Method == mcp.Cancelled:
		id := m.Body.Get("requestId")
		s.mu.Lock()
		defer s.mu.Unlock()
		if cancel := s.cancels[id.Key()]; cancel != nil {
			cancel()
		}
		s.listeners = slices.DeleteFunc(s.listeners, func(l mcp.Listener) bool { return l.ID.Equal(id) })
	case m.Method == mcp.Initialized && s.has(lateRoots):
		go s.learnRoots(s.inputEnded)
	}
}

// eraOf returns the era in which a request is served.
func (s *server) eraOf(m jsonrpc.Message) mcp.Era {
	if s.Era == "modern" || s.Era == "both" && handshake.RequestOf(m).Era == mcp.Modern {
		return mcp.Modern
	}
	return mcp.Legacy
}

func (s *server) request(m jsonrpc.Message) {
	era := s.eraOf(m)
	switch {
	case m.Method == mcp.Discover && s.has(exitOnDiscover):
		os.Exit(1)
	case m.Method == mcp.Discover && s.has(muteDiscover), m.Method == mcp.Ping && s.has(mutePing):
		return
	case era == mcp.Modern:
		if refusal, refused := refuseModern(m); refused {
			s.out.Send(refusal)
			return
		}
		s.initialize()
	case !mcp.Lookup(m.Method).In(mcp.Legacy):
		s.out.Send(mcp.NoSuchMethod(m.ID))
		return
	case m.Method == mcp.Initialize:
		s.initialize()
	}

	_, isList := mcp.ListOf(m.Method)
	switch {
	case m.Method == mcp.CallTool:
		s.call(m, era)
	case m.Method == mcp.Listen:
		s.listen(m)
	case m.Method == mcp.Initialize && s.has(earlyRoots):
		s.answerLater(m, func(ctx context.Context, m jsonrpc.Message) jsonrpc.Message {
			s.learnRoots(ctx)
			return s.answer(m, era)
		})
	case isList && era == mcp.Legacy && s.has(lateRoots):
		s.answerLater(m, func(ctx context.Context, m jsonrpc.Message) jsonrpc.Message {
			select {
			case <-s.rootsKnown:
			case <-ctx.Done():
			}
			return s.answer(m, era)
		})
	default:
		if reply := s.answer(m, era); reply.Code() != jsonrpc.CodeMethodNotFound || !s.has(muteUnknown) {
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

func refuseModern(m jsonrpc.Message) (jsonrpc.Message, bool) {
	if !mcp.Lookup(m.Method).In(mcp.Modern) {
		return mcp.NoSuchMethod(m.ID), true
	}
	meta := m.Body.Get(mcp.Meta)
	version := meta.Get(mcp.MetaVersion)
	if version == nil || meta.Get(mcp.MetaCapabilities) == nil {
		return invalid(m, "_meta lacks the protocol version or the client's capabilities"), true
	}
	if !version.Is(mcp.LatestModern) {
		data := jsonrpc.Object(jsonrpc.F("supported", modernVersions()), jsonrpc.F("requested", version))
		return jsonrpc.NewError(m.ID, mcp.CodeUnsupportedVersion, "Unsupported protocol version", data), true
	}
	return jsonrpc.Message{}, false
}

func modernVersions() jsonrpc.Value { return jsonrpc.Array(jsonrpc.String(mcp.LatestModern)) }

func invalid(m jsonrpc.Message, why string) jsonrpc.Message {
	return jsonrpc.NewError(m.ID, jsonrpc.CodeInvalidParams, why, nil)
}

// answerLater answers a request on its own goroutine, unless it is cancelled first.
func (s *server) answerLater(m jsonrpc.Message, work func(context.Context, jsonrpc.Message) jsonrpc.Message) {
	m = m.Clone()
	ctx, cancel := context.WithCancel(s.inputEnded)
	s.mu.Lock()
	s.cancels[m.ID.Key()] = cancel
	s.mu.Unlock()
	s.working.Go(func() {
		defer cancel()
		reply := work(ctx, m)
		s.mu.Lock()
		delete(s.cancels, m.ID.Key())
		s.mu.Unlock()
		if ctx.Err() == nil {
			s.sendNow(reply)
		}
	})
}

func (s *server) sendNow(m jsonrpc.Message) {
	s.out.Send(m)
	s.out.Flush()
}

// ask sends the client a request and returns the body of its reply, or nil if ctx ends first.
func (s *server) ask(ctx context.Context, method string, params jsonrpc.Value) jsonrpc.Value {
	reply := make(chan jsonrpc.Message, 1)
	s.mu.Lock()
	id := jsonrpc.Int(s.nextID) // from 0, as the TypeScript SDK counts
	s.nextID++
	s.asked.Put(id, reply)
	s.mu.Unlock()
	s.sendNow(jsonrpc.NewRequest(id, method, params))
	select {
	case m := <-reply:
		return m.Body
	case <-ctx.Done():
		s.sendNow(mcp.Cancel(id, "the call has ended"))
		return nil
	}
}

func (s *server) learnRoots(ctx context.Context) {
	roots := s.ask(ctx, mcp.ListRoots, nil).Get("roots")
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.rootsKnown:
	default:
		s.roots = roots
		close(s.rootsKnown)
	}
}

func (s *server) listen(m jsonrpc.Message) {
	listener := mcp.NewListener(m, s.capabilities())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
	s.out.Send(listener.Acknowledge())
}

// notify sends a notification. In the modern era a change goes only to those who listen for it.
func (s *server) notify(m jsonrpc.Message, era mcp.Era) {
	defer s.out.Flush()
	if _, isChange := mcp.ChangeOf(m.Method); era == mcp.Legacy || !isChange && m.Method != mcp.ResourceUpdated {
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
