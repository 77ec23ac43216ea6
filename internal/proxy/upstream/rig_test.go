package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// The parts are about order and time, so their tests run on a fake clock with both ends in memory.

// Clients that get special care, by what they do rather than by name.
var (
	reporter = mcp.Client{Name: "reporter", FallsBack: true, ReportsFailedStarts: true}
	keeper   = mcp.Client{Name: "keeper", FallsBack: true, IgnoresListChanges: true, ListCache: "keeper/cache"}
)

// A fakeClient keeps what it is sent. It reads nothing until paused, if that is set, is closed.
type fakeClient struct {
	paused chan struct{}

	mu  sync.Mutex
	got []jsonrpc.Message
}

func (c *fakeClient) Send(m jsonrpc.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.got = append(c.got, m.Clone())
}

func (c *fakeClient) Flush() {
	c.mu.Lock()
	paused := c.paused
	c.mu.Unlock()
	if paused != nil {
		<-paused
	}
}

func (*fakeClient) FlushSoon()            {}
func (*fakeClient) Changed(server.Status) {}

func (c *fakeClient) pause(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	paused := make(chan struct{})
	c.paused = paused
	time.AfterFunc(d, func() { close(paused) })
}

// take removes and returns the first message that matches, or the zero message.
func (c *fakeClient) take(matches func(jsonrpc.Message) bool) jsonrpc.Message {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.got, matches)
	if i < 0 {
		return jsonrpc.Message{}
	}
	m := c.got[i]
	c.got = slices.Delete(c.got, i, i+1)
	return m
}

// A fakeServer is a legacy server whose processes all behave as its fields say at the time.
// A call is answered with "done", unless its arguments have "hang".
type fakeServer struct {
	t    *testing.T
	spec server.Spec
	home state.Dir

	mu           sync.Mutex
	boot         time.Duration
	bootError    error
	busy         bool // it uses CPU time while it boots
	instructions string
	tools        string
	// script answers in the server's place, unless it returns nil.
	script  func(jsonrpc.Message) []jsonrpc.Message
	starts  int
	got     []jsonrpc.Message
	running *fakeProcess
}

// onFakeClock runs a test with a server that boots in a second.
func onFakeClock(t *testing.T, test func(t *testing.T, s *fakeServer)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(t, &fakeServer{
			t: t, spec: server.Spec{Name: "db", Command: []string{"db"}}, home: state.Dir(t.TempDir()),
			boot: time.Second, tools: toolList("drop", "look"),
		})
	})
}

// toolList makes a result of tools/list, in which "look" is read-only.
func toolList(names ...string) string {
	var tools []jsonrpc.Value
	for _, name := range names {
		tools = append(tools, fmt.Appendf(nil, `{"name":%q,"inputSchema":{},"annotations":{"readOnlyHint":%v}}`, name, name == "look"))
	}
	return string(mcp.Tools.Result(tools...))
}

func (s *fakeServer) with(change func()) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *fakeServer) started() (n int) {
	s.with(func() { n = s.starts })
	return n
}

func (s *fakeServer) received(method string) (messages []jsonrpc.Message) {
	s.with(func() {
		messages = slices.DeleteFunc(slices.Clone(s.got), func(m jsonrpc.Message) bool { return m.Method != method })
	})
	return messages
}

func (s *fakeServer) say(m jsonrpc.Message) {
	s.with(func() { s.running.said <- m })
	synctest.Wait()
}

func (s *fakeServer) end(err error) {
	s.with(func() { s.running.end(err) })
	synctest.Wait()
}

func exit(status int) error {
	return &transport.ExitError{Status: status, How: fmt.Sprint("exited with status ", status)}
}

func (s *fakeServer) dial(context.Context, handshake.Request) (transport.Link, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.starts++
	p := &fakeProcess{
		fakeServer: s, busyBooting: s.busy, booted: time.After(s.boot), inbox: make(chan jsonrpc.Message, 4096), said: make(chan jsonrpc.Message, 16),
	}
	p.ended, p.end = context.WithCancelCause(context.Background())
	s.running = p
	return p, nil
}

func (s *fakeServer) answer(m jsonrpc.Message) []jsonrpc.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.got = append(s.got, m)
	if s.script != nil {
		if scripted := s.script(m); scripted != nil {
			return scripted
		}
	}
	result := mcp.TextResult("done")
	switch {
	case m.Kind != jsonrpc.Request || m.Body.Get("arguments", "hang") != nil:
		return nil
	case m.Method == mcp.Discover:
		return []jsonrpc.Message{mcp.NoSuchMethod(m.ID)}
	case m.Method == mcp.Initialize:
		result = handshake.Result(handshake.RequestOf(m), jsonrpc.Value(`{"tools":{},"resources":{}}`), mcp.OwnInfo()).
			Set(jsonrpc.String(s.instructions), "instructions")
	case m.Method == mcp.Tools.Method():
		result = jsonrpc.Value(s.tools)
	case mcp.Lookup(m.Method).Kind == mcp.KindList:
		result = mcp.Lookup(m.Method).List.Result()
	}
	return []jsonrpc.Message{jsonrpc.NewResult(m.ID, result)}
}

type fakeProcess struct {
	*fakeServer
	booted      <-chan time.Time
	inbox, said chan jsonrpc.Message
	ended       context.Context
	end         context.CancelCauseFunc
	detached    atomic.Bool
	busyBooting bool
}

func (p *fakeProcess) Send(m jsonrpc.Message) { p.inbox <- m.Clone() }
func (p *fakeProcess) Close()                 { p.end(errors.New("was stopped")) }
func (p *fakeProcess) Detach(bool)            { p.detached.Store(true) }
func (*fakeProcess) Flush()                   {}
func (*fakeProcess) Backlog() int             { return 0 }
func (*fakeProcess) CloseInput()              {}

func (p *fakeProcess) Vitals() transport.Vitals {
	if p.busyBooting {
		return transport.Vitals{CPU: time.Duration(time.Now().UnixNano())}
	}
	return transport.Vitals{}
}

func (p *fakeProcess) Receive(r transport.Receiver) error {
	var inbox chan jsonrpc.Message
	for {
		select {
		case <-p.ended.Done():
			return context.Cause(p.ended)
		case <-p.booted:
			inbox = p.inbox
			p.mu.Lock()
			err := p.bootError
			p.mu.Unlock()
			if err != nil {
				return err
			}
		case m := <-p.said:
			r.Send(m)
		case m := <-inbox:
			for _, reply := range p.answer(m) {
				r.Send(reply)
			}
		}
		r.Flush()
	}
}

// A session is an upstream with its client.
type session struct {
	*Upstream
	fake   *fakeClient
	t      *testing.T
	lastID int64
}

func (s *fakeServer) connect(role Role) *session {
	synctest.Wait()
	client := &fakeClient{}
	u := New(Config{
		Server: s.spec, Dial: s.dial, Journal: journal.Open(s.home, s.spec, nil, nil), Clients: mcp.Clients{reporter, keeper},
		Store: catalog.NewStore(catalog.Location{Home: s.home, Server: s.spec}),
	}, role, client)
	s.t.Cleanup(u.Close)
	return &session{Upstream: u, fake: client, t: s.t}
}

// open returns a session whose client has made its handshake and listed the tools.
func (s *fakeServer) open(client, capabilities string) *session {
	s.t.Helper()
	c := s.connect(Role{})
	c.initialize(client, capabilities)
	c.request(mcp.Tools.Method(), "{}")
	return c
}

// learned runs one session, so that the next has a catalogue.
func (s *fakeServer) learned(client string) {
	c := s.open(client, "{}")
	time.Sleep(time.Minute)
	c.Close()
	s.with(func() {
		s.starts = 0
		s.got = nil
	})
}

func (c *session) postInitialize(client, capabilities string) jsonrpc.Value {
	request := handshake.NewRequest(mcp.LatestLegacy, jsonrpc.Value(capabilities), jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(client))))
	return c.post(mcp.Initialize, string(request.Params))
}

func (c *session) initialize(client, capabilities string) jsonrpc.Message {
	c.t.Helper()
	reply := c.reply(c.postInitialize(client, capabilities))
	c.notify(jsonrpc.NewNotification(mcp.Initialized, nil))
	return reply
}

func (c *session) notify(m jsonrpc.Message) {
	c.Send(m)
	c.Flush()
}

func (c *session) post(method, params string) jsonrpc.Value {
	c.lastID++
	c.notify(jsonrpc.NewRequest(jsonrpc.Int(c.lastID), method, jsonrpc.Value(params)))
	return jsonrpc.Int(c.lastID)
}

func (c *session) postCall(tool, arguments string) jsonrpc.Value {
	return c.post(mcp.CallTool, fmt.Sprintf(`{"name":%q,"arguments":%s}`, tool, arguments))
}

func (c *session) request(method, params string) jsonrpc.Message {
	c.t.Helper()
	return c.reply(c.post(method, params))
}

func (c *session) call(tool, arguments string) jsonrpc.Message {
	c.t.Helper()
	return c.reply(c.postCall(tool, arguments))
}

// await lets time pass, in steps of 10 ms, until a message that matches has come.
func (c *session) await(matches func(jsonrpc.Message) bool) jsonrpc.Message {
	c.t.Helper()
	for range 10_000 {
		if m := c.fake.take(matches); m.Kind != 0 {
			return m
		}
		time.Sleep(10 * time.Millisecond)
	}
	c.t.Fatal("the message never came")
	return jsonrpc.Message{}
}

func (c *session) reply(id jsonrpc.Value) jsonrpc.Message {
	c.t.Helper()
	return c.await(func(m jsonrpc.Message) bool { return m.IsReply() && m.ID.Equal(id) })
}

func (c *session) expect(method string) jsonrpc.Message {
	c.t.Helper()
	return c.await(func(m jsonrpc.Message) bool { return m.Method == method })
}

func (c *session) answered(id jsonrpc.Value) bool {
	return c.fake.take(func(m jsonrpc.Message) bool { return m.IsReply() && m.ID.Equal(id) }).Kind != 0
}

func (c *session) state() server.State {
	synctest.Wait()
	return c.Status().State
}

func took(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}
