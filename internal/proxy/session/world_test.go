package session_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// The tests of this package are about time, so they run on a fake clock with servers in memory.

const never = 1000 * time.Hour

// A fake is a legacy server with one tool, "query", whose argument "do" may be hang, freeze or crash.
type fake struct {
	server.Spec
	home state.Dir

	mu      sync.Mutex
	boot    time.Duration
	crashes bool                                            // at the end of the boot
	busy    bool                                            // it uses CPU time
	script  func(request jsonrpc.Message) []jsonrpc.Message // answers in the fake's place, unless it returns nil
	starts  []time.Time
	got     []jsonrpc.Message
	running *fakeProcess
}

func newFake(t *testing.T, name string, boot time.Duration) *fake {
	t.Helper()
	return &fake{Spec: server.Spec{Name: name, Command: []string{name}}, home: state.Dir(t.TempDir()), boot: boot}
}

func (f *fake) config() upstream.Config {
	return upstream.Config{
		Server: f.Spec, Dial: f.dial, Journal: journal.Open(f.home, f.Spec, nil, nil),
		Store: catalog.NewStore(catalog.Location{Home: f.home, Server: f.Spec}),
	}
}

// warmed gives the server a catalogue, and a history of one start.
func (f *fake) warmed(t *testing.T) *fake {
	t.Helper()
	c := shim(t, f)
	c.initialize()
	c.tools()
	c.Close()
	f.starts = nil
	f.got = nil
	return f
}

func (f *fake) with(change func()) {
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fake) received(method string) (messages []jsonrpc.Message) {
	f.with(func() {
		messages = slices.DeleteFunc(slices.Clone(f.got), func(m jsonrpc.Message) bool { return m.Method != method })
	})
	return messages
}

func (f *fake) started() (n int) {
	f.with(func() { n = len(f.starts) })
	return n
}

func (f *fake) kill() { f.with(func() { f.running.Close() }) }

// say has the running server send something.
func (f *fake) say(m jsonrpc.Message) {
	f.with(func() { f.running.said <- m })
	synctest.Wait()
}

func (f *fake) dial(context.Context, handshake.Request) (transport.Link, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.starts = append(f.starts, time.Now())
	l := &fakeProcess{fake: f, booted: time.After(f.boot), crashes: f.crashes, began: time.Now(),
		inbox: make(chan jsonrpc.Message, 4096), said: make(chan jsonrpc.Message, 1)}
	l.ended, l.end = context.WithCancel(context.Background())
	f.running = l
	return l, nil
}

type fakeProcess struct {
	*fake
	began       time.Time
	booted      <-chan time.Time
	crashes     bool
	inbox, said chan jsonrpc.Message
	ended       context.Context
	end         func()
}

func (l *fakeProcess) Send(m jsonrpc.Message) { l.inbox <- m.Clone() }
func (l *fakeProcess) Close()                 { l.end() }
func (*fakeProcess) Flush()                   {}
func (*fakeProcess) Backlog() int             { return 0 }
func (*fakeProcess) CloseInput()              {}

func (l *fakeProcess) Vitals() transport.Vitals {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.busy {
		return transport.Vitals{CPU: time.Since(l.began)}
	}
	return transport.Vitals{}
}

func (l *fakeProcess) Receive(r transport.Receiver) error {
	var inbox chan jsonrpc.Message
	exit := &transport.ExitError{Status: 1, How: "exited with status 1"}
	for {
		select {
		case <-l.ended.Done():
			return errors.New("was killed")
		case <-l.booted:
			inbox = l.inbox
			if l.crashes {
				return exit
			}
		case m := <-l.said:
			r.Send(m)
		case m := <-inbox:
			l.mu.Lock()
			l.got = append(l.got, m)
			var scripted []jsonrpc.Message
			if l.script != nil {
				scripted = l.script(m)
			}
			l.mu.Unlock()
			switch do := m.Body.Get("arguments", "do").Text(); {
			case scripted != nil:
				for _, message := range scripted {
					r.Send(message)
				}
			case do == "crash":
				return exit
			case do == "freeze":
				inbox = nil
			case do != "hang" && m.Kind == jsonrpc.Request:
				r.Send(answer(m))
			}
		}
		r.Flush()
	}
}

func answer(m jsonrpc.Message) jsonrpc.Message {
	switch m.Method {
	case mcp.Discover:
		return mcp.NoSuchMethod(m.ID)
	case mcp.Initialize:
		return jsonrpc.NewResult(m.ID, jsonrpc.Value(
			`{"protocolVersion":"2025-11-25","capabilities":{"tools":{},"logging":{}},"serverInfo":{"name":"fake","version":"1"}}`))
	case mcp.Tools.Method():
		return jsonrpc.NewResult(m.ID, jsonrpc.Value(`{"tools":[{"name":"query","inputSchema":{"type":"object"}}]}`))
	}
	return jsonrpc.NewResult(m.ID, mcp.TextResult("done"))
}

// A client notes when each message reaches it.
type client struct {
	*session.Session
	t      *testing.T
	inbox  chan stamped
	unread []stamped
	lastID int64
}

type stamped struct {
	jsonrpc.Message
	at time.Time
}

func connect(t *testing.T, open func(jsonrpc.Sink) *session.Session) *client {
	t.Helper()
	c := &client{t: t, inbox: make(chan stamped, 4096)}
	c.Session = open(jsonrpc.SinkFunc(func(m jsonrpc.Message) { c.inbox <- stamped{m.Clone(), time.Now()} }))
	t.Cleanup(c.Close)
	return c
}

func shim(t *testing.T, f *fake) *client {
	t.Helper()
	return connect(t, func(out jsonrpc.Sink) *session.Session { return session.Shim(f.config(), out) })
}

func gateway(t *testing.T, options session.Options, fakes ...*fake) *client {
	t.Helper()
	var configs []upstream.Config
	for _, f := range fakes {
		configs = append(configs, f.config())
	}
	return connect(t, func(out jsonrpc.Sink) *session.Session { return session.Gateway(configs, options, out) })
}

// Close also waits for the timers that had already fired, so that a test may then change its fakes.
func (c *client) Close() {
	c.Session.Close()
	synctest.Wait()
}

func (c *client) send(m jsonrpc.Message) {
	c.Send(m)
	c.Flush()
}

func (c *client) post(method, params string) jsonrpc.Value {
	c.lastID++
	c.send(jsonrpc.NewRequest(jsonrpc.Int(c.lastID), method, jsonrpc.Value(params)))
	return jsonrpc.Int(c.lastID)
}

func (c *client) postCall(tool, do string) jsonrpc.Value {
	return c.post(mcp.CallTool, fmt.Sprintf(`{"name":%q,"arguments":{"do":%q}}`, tool, do))
}

func (c *client) await(matches func(stamped) bool) stamped {
	c.t.Helper()
	for {
		if i := slices.IndexFunc(c.unread, matches); i >= 0 {
			m := c.unread[i]
			c.unread = slices.Delete(c.unread, i, i+1)
			return m
		}
		select {
		case m := <-c.inbox:
			c.unread = append(c.unread, m)
		case <-time.After(time.Hour):
			c.t.Fatal("the message never came")
		}
	}
}

func (c *client) reply(id jsonrpc.Value) stamped {
	c.t.Helper()
	return c.await(func(m stamped) bool { return m.IsReply() && m.ID.Equal(id) })
}

func (c *client) expect(method string) stamped {
	c.t.Helper()
	return c.await(func(m stamped) bool { return m.Method == method })
}

// rest returns what has come and was not awaited.
func (c *client) rest() []stamped {
	synctest.Wait()
	for len(c.inbox) > 0 {
		c.unread = append(c.unread, <-c.inbox)
	}
	return c.unread
}

func (c *client) initialize() {
	c.t.Helper()
	c.reply(c.post(mcp.Initialize, `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"test"}}`))
	c.send(jsonrpc.NewNotification(mcp.Initialized, nil))
}

func (c *client) tools() string {
	c.t.Helper()
	var names []string
	for tool := range c.reply(c.post(mcp.Tools.Method(), "{}")).Body.Get("tools").Items() {
		names = append(names, tool.Get("name").Text())
	}
	return strings.Join(names, " ")
}

// says checks that a message holds each of these.
func says(t *testing.T, m stamped, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(m.Body), part) {
			t.Errorf("%s\nlacks %s", m.Body, part)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func timed(t *testing.T, test func(t *testing.T, elapsed func() time.Duration)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		last := time.Now()
		test(t, func() time.Duration {
			since := time.Since(last)
			last = time.Now()
			return since
		})
	})
}
