package httpfront

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A fakeSession answers openings, lists and the tool "echo". Other requests stay open for the test to answer.
type fakeSession struct {
	out       jsonrpc.Sink
	watch     func(server.Status)
	closeTime time.Duration // how long its servers take to exit
	refuses   bool          // as a pooled session does for legacy servers

	mu       sync.Mutex
	received []jsonrpc.Message
	closed   bool
}

const toolList = `{"tools":[{"name":"echo","inputSchema":{"properties":{"to":{"properties":{"n":{"type":"integer","x-mcp-header":"N"}}}}}}]}`

func (s *fakeSession) Send(m jsonrpc.Message) {
	s.mu.Lock()
	s.received = append(s.received, m.Clone())
	s.mu.Unlock()
	switch {
	case m.Kind != jsonrpc.Request:
	case s.refuses || m.Method == "no/such" || m.Body.Get("protocolVersion").Is("refuse"):
		s.out.Send(mcp.NoSuchMethod(m.ID))
	case m.Method == mcp.Tools.Method():
		s.out.Send(jsonrpc.NewResult(m.ID, jsonrpc.Value(toolList)))
	case m.Method == mcp.Initialize || m.Method == mcp.Discover || m.Method == mcp.Ping:
		s.out.Send(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
	case m.Body.Get("name").Is("echo") && m.Body.Get("arguments") != nil:
		s.out.Send(jsonrpc.NewResult(m.ID, m.Body.Get("arguments")))
	}
}

func (s *fakeSession) Flush() { s.out.Flush() }
func (*fakeSession) Start()   {}

func (*fakeSession) Needed(names []string) ([]string, error) {
	known := []string{"up", "down"}
	if len(names) == 0 {
		return known, nil
	}
	if slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(known, name) }) {
		return nil, errors.New("the servers are up and down")
	}
	return names, nil
}

// Await knows "up", which is ready, and "down", which never is.
func (*fakeSession) Await(_ context.Context, names []string, deadline time.Duration) (server.Result, error) {
	if slices.Equal(names, []string{"up"}) {
		return server.Result{Ready: names, Missing: []server.Missing{}}, nil
	}
	time.Sleep(deadline)
	down := server.Missing{Server: "down", State: server.Starting, Cause: "slow"}
	return server.Result{Ready: []string{"up"}, Missing: []server.Missing{down}, WaitedMS: float64(deadline.Milliseconds())}, nil
}

func (*fakeSession) Statuses() []server.Status {
	return []server.Status{{Server: "up", State: server.Ready, ReadyIn: 250 * time.Millisecond, Restarts: 2}}
}

func (s *fakeSession) Close() {
	time.Sleep(s.closeTime)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
}

func (s *fakeSession) isClosed() bool {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

func (s *fakeSession) last() jsonrpc.Message {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.received[len(s.received)-1]
}

// A rig is a front on an in-memory network, under a fake clock.
type rig struct {
	*testing.T
	meter    *Meter
	client   *http.Client
	pooled   *fakeSession
	sessions chan *fakeSession
	stop     context.CancelFunc
	stopped  chan struct{}

	conns  chan net.Conn
	closed context.Context
	hangUp context.CancelFunc
}

func (r *rig) Accept() (net.Conn, error) {
	select {
	case conn := <-r.conns:
		return conn, nil
	case <-r.closed.Done():
		return nil, net.ErrClosed
	}
}

func (r *rig) Close() error { r.hangUp(); return nil }
func (*rig) Addr() net.Addr { return &net.TCPAddr{} }

func (r *rig) dial(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case r.conns <- far:
		return near, nil
	case <-r.closed.Done():
		return nil, net.ErrClosed
	}
}

const oddName = "a\"b\\c\nd"

func withFront(t *testing.T, test func(*rig), options ...func(*fakeSession)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{
			T: t, meter: NewMeter([]string{"up", oddName}),
			sessions: make(chan *fakeSession, 16), stopped: make(chan struct{}), conns: make(chan net.Conn),
		}
		r.closed, r.hangUp = context.WithCancel(context.Background())
		r.client = &http.Client{Transport: &http.Transport{DialContext: r.dial}}
		front := New(Config{
			Open: func(pooled bool, out jsonrpc.Sink, watch func(server.Status)) Session {
				s := &fakeSession{out: out, watch: watch}
				if !pooled {
					r.sessions <- s
					return s
				}
				for _, option := range options {
					option(s)
				}
				r.pooled = s
				return s
			},
			Meter: r.meter, Token: "secret", Hosts: []string{"https://MCP.example:8443"},
			MaxSessions: 2, SessionIdle: 30 * time.Minute, Drain: 25 * time.Second, Errors: t.Output(),
		})
		ctx, stop := context.WithCancel(context.Background())
		r.stop = stop
		go func() {
			defer close(r.stopped)
			if err := front.Serve(ctx, r); err != nil {
				t.Error(err)
			}
		}()
		defer func() { stop(); <-r.stopped }()
		synctest.Wait()
		test(r)
	})
}

// A response arrives in the background, so that a test can play the server meanwhile.
type response struct {
	t      *testing.T
	hangUp context.CancelFunc
	came   chan struct{}
	http   *http.Response
	err    error
	lines  *bufio.Reader
}

// send makes a request. Each header is "Name: value", and replaces a default; an empty value removes it.
func (r *rig) send(method, path, body string, headers ...string) *response {
	ctx, cancel := context.WithCancel(r.Context())
	request, _ := http.NewRequestWithContext(ctx, method, "http://localhost"+path, strings.NewReader(body))
	defaults := []string{"Authorization: Bearer secret", "Content-Type: application/json", "Accept: application/json, text/event-stream"}
	for _, header := range append(defaults, headers...) {
		switch name, value, _ := strings.Cut(header, ":"); {
		case name == "Host":
			request.Host = value[1:]
		case value == "":
			request.Header.Del(name)
		default:
			request.Header.Set(name, value[1:])
		}
	}
	reply := &response{t: r.T, hangUp: cancel, came: make(chan struct{})}
	go func() {
		defer close(reply.came)
		reply.http, reply.err = r.client.Do(request) //nolint:bodyclose // It ends with the test's context.
		if reply.err == nil {
			reply.lines = bufio.NewReader(reply.http.Body)
		}
	}()
	synctest.Wait()
	return reply
}

func (r *response) header(name string) string {
	r.t.Helper()
	<-r.came
	if r.err != nil {
		r.t.Fatal(r.err)
	}
	return r.http.Header.Get(name)
}

// want checks the status and what the rest of the body holds, and returns that.
func (r *response) want(status int, parts ...string) string {
	r.t.Helper()
	r.header("")
	body, err := io.ReadAll(r.lines)
	if err != nil || r.http.StatusCode != status {
		r.t.Fatalf("got %d %s (%v), want %d", r.http.StatusCode, body, err, status)
	}
	for _, part := range parts {
		if !strings.Contains(string(body), part) {
			r.t.Fatalf("got %s, want %s in it", body, part)
		}
	}
	return string(body)
}

// wantEvent checks the next event that has data.
func (r *response) wantEvent(part string) {
	r.t.Helper()
	if kind := r.header("Content-Type"); kind != typeEvents {
		r.t.Fatalf("Content-Type = %s", kind)
	}
	for range 10 { // keep-alives would go on for ever
		line, err := r.lines.ReadString('\n')
		if data, isData := strings.CutPrefix(line, "data: "); isData && strings.Contains(data, part) {
			return
		} else if isData || err != nil {
			r.t.Fatalf("got %q (%v), want an event with %s", line, err, part)
		}
	}
	r.t.Fatalf("no event with %s", part)
}

const who = `"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}`

func request(id, method, params string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"method":"` + method + `","params":{` + params + `}}`
}

// modern posts a request with the headers that it calls for.
func (r *rig) modern(body string, headers ...string) *response {
	m, _ := jsonrpc.Parse([]byte(body))
	mirrored := []string{"MCP-Protocol-Version: 2026-07-28", "Mcp-Method: " + m.Method}
	if name := m.Body.Get("name"); name != nil {
		mirrored = append(mirrored, "Mcp-Name: "+name.Text())
	}
	return r.send(http.MethodPost, "/mcp", body, append(mirrored, headers...)...)
}

// legacy opens a session, and returns the header that names it.
func (r *rig) legacy() (id string, session *fakeSession) {
	r.Helper()
	reply := r.send(http.MethodPost, "/mcp", request("0", mcp.Initialize, ""))
	reply.want(http.StatusOK, `"result"`)
	id = mcphttp.Session + ": " + reply.header(mcphttp.Session)
	r.send(http.MethodPost, "/mcp", `{"jsonrpc":"2.0","method":"notifications/initialized"}`, id).want(http.StatusAccepted)
	return id, <-r.sessions
}

func notification(method, params string) jsonrpc.Message {
	return jsonrpc.NewNotification(method, jsonrpc.Value(params))
}
