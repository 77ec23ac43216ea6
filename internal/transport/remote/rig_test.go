package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// Every address in these tests is served over in-memory pipes, on a fake clock.
const (
	serverURL = "http://127.0.0.1:1/mcp"
	otherURL  = "http://127.0.0.1:2/mcp"
)

// A visit is one HTTP request as the server sees it.
type visit struct {
	jsonrpc.Message
	w  http.ResponseWriter
	r  *http.Request
	at time.Time
}

// what is the JSON-RPC method of a POST, "reply", or else the HTTP method.
func (v visit) what() string {
	switch {
	case v.IsReply():
		return "reply"
	case v.Method == "":
		return v.r.Method
	}
	return v.Method
}

func (v visit) status(code int, body string, header ...string) {
	for pair := range slices.Chunk(header, 2) {
		v.w.Header().Set(pair[0], pair[1])
	}
	v.w.WriteHeader(code)
	fmt.Fprint(v.w, body)
}

func (v visit) reply(result string) string {
	return string(jsonrpc.NewResult(v.ID, jsonrpc.Value(result)).Bytes())
}
func (v visit) answer(result string) {
	v.status(200, v.reply(result), "Content-Type", "application/json")
}

func (v visit) refuse(status int, code int64) {
	v.status(status, string(jsonrpc.NewError(v.ID, code, "no", nil).Bytes()), "Content-Type", "application/json")
}

func (v visit) stream(format string, args ...any) {
	v.w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(v.w, format, args...)
	v.w.(http.Flusher).Flush()
}

func (v visit) hang() { <-v.r.Context().Done() }
func (v visit) drop() { panic(http.ErrAbortHandler) }

// behave is a well-behaved server with sessions and no standing stream.
func (v visit) behave() {
	switch {
	case v.Method == mcp.Initialize:
		v.w.Header().Set(mcphttp.Session, "s1")
		v.answer(`{"protocolVersion":"2025-06-18"}`)
	case v.Kind == jsonrpc.Request:
		v.answer(`{}`)
	case v.r.Method == http.MethodGet:
		v.status(405, "")
	default:
		v.status(202, "")
	}
}

// on says how the server meets each kind of visit. It behaves for the rest.
type on map[string]func(visit)

// A rig is a link, with its server on one side and its receiver on the other.
type rig struct {
	*testing.T
	endpoint *endpoint
	link     transport.Link
	down     atomic.Bool  // connections are refused
	lag      atomic.Int64 // how long the next connection takes to make
	conns    chan net.Conn
	messages chan jsonrpc.Message
	failures chan jsonrpc.Failure
	ended    chan error
	lastID   int64
	params   jsonrpc.Value

	mu     sync.Mutex
	visits []visit
	log    []string
}

func run(t *testing.T, s server.Spec, server on, test func(*rig)) {
	t.Helper()
	h := state.Dir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		s.Name = "far"
		if s.URL == "" {
			s.URL = serverURL
		}
		g := &rig{T: t, conns: make(chan net.Conn), messages: make(chan jsonrpc.Message, 1000), failures: make(chan jsonrpc.Failure, 1000)}
		g.endpoint = newEndpoint(s, h, s.Secrets(), g)
		g.endpoint.transport = func() *http.Transport { return &http.Transport{DialContext: g.connect} }
		web := http.Server{Handler: g.handler(server), ConnContext: withConnection}
		web.Protocols = new(http.Protocols)
		web.Protocols.SetHTTP1(true)
		web.Protocols.SetUnencryptedHTTP2(true)
		go func() { _ = web.Serve(pipes{g.conns}) }()
		defer web.Close()
		g.dial()
		defer func() {
			g.link.Close()
			time.Sleep(time.Hour)
		}()
		test(g)
	})
}

func (g *rig) handler(server on) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m, _ := jsonrpc.Parse(body)
		v := visit{m, w, r, time.Now()}
		g.mu.Lock()
		g.visits = append(g.visits, v)
		g.mu.Unlock()
		if handle := server[v.what()]; handle != nil {
			handle(v)
		} else {
			v.behave()
		}
	}
}

func (g *rig) connect(context.Context, string, string) (net.Conn, error) {
	if g.down.Load() {
		return nil, errors.New("connection refused")
	}
	time.Sleep(time.Duration(g.lag.Swap(0)))
	near, far := net.Pipe()
	g.conns <- far
	return near, nil
}

// connectionKey finds the server's end of the connection in a request's context.
type connectionKey struct{}

func withConnection(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, c)
}

type pipes struct{ conns chan net.Conn }

func (pipes) Addr() net.Addr { return &net.TCPAddr{} }
func (p pipes) Close() error { close(p.conns); return nil }

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (g *rig) dial() {
	if g.link != nil {
		g.link.Close()
	}
	l, err := g.endpoint.dial(g.Context(), handshake.Request{})
	if err != nil {
		g.Fatal(err)
	}
	ended := make(chan error, 1)
	g.link = l
	g.ended = ended
	go func() { ended <- l.Receive(g) }()
}

func (g *rig) Send(m jsonrpc.Message)   { g.messages <- m.Clone() }
func (g *rig) Flush()                   {}
func (g *rig) Failed(f jsonrpc.Failure) { g.failures <- f }
func (g *rig) Noise(line []byte)        { g.Stderr(line) }

func (g *rig) Stderr(line []byte) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.log = append(g.log, string(line))
}

// send sends a request, with the _meta of a modern client if the rig has opened as one.
func (g *rig) send(method, params string) jsonrpc.Value {
	g.lastID++
	id := jsonrpc.Int(g.lastID)
	g.link.Send(jsonrpc.NewRequest(id, method, jsonrpc.Value(params).Set(g.params.Get(mcp.Meta), mcp.Meta)))
	return id
}

func (g *rig) call() jsonrpc.Value { return g.send(mcp.CallTool, `{"name":"t"}`) }

func (g *rig) initialize() {
	g.Helper()
	g.send(mcp.Initialize, `{}`)
	g.result()
	g.link.Send(jsonrpc.NewNotification(mcp.Initialized, nil))
	synctest.Wait()
}

func (g *rig) beModern() {
	g.params = handshake.NewRequest(mcp.LatestModern, jsonrpc.EmptyObject, jsonrpc.EmptyObject).Params
}

func (g *rig) message() jsonrpc.Message {
	g.Helper()
	select {
	case m := <-g.messages:
		return m
	case f := <-g.failures:
		g.Fatalf("request %s failed: %v", f.ID, f.Err)
	case <-time.After(time.Hour):
		g.Fatal("no message came")
	}
	return jsonrpc.Message{}
}

func (g *rig) result() jsonrpc.Value {
	g.Helper()
	m := g.message()
	if m.Kind != jsonrpc.Result {
		g.Fatalf("got %s, want a result", m.Bytes())
	}
	return m.Body
}

const unsent, unknown = true, false

func (g *rig) failure(wantUnsent bool, words ...string) jsonrpc.Failure {
	g.Helper()
	select {
	case f := <-g.failures:
		g.says(f.Err.Error(), words...)
		if (f.Unsent != nil) != wantUnsent {
			g.Errorf("%v: unsent is %v, want %v", f.Err, f.Unsent != nil, wantUnsent)
		}
		return f
	case m := <-g.messages:
		g.Fatalf("got %s, want a failure", m.Bytes())
	case <-time.After(time.Hour):
		g.Fatal("no failure came")
	}
	return jsonrpc.Failure{}
}

func (g *rig) end(words ...string) error {
	g.Helper()
	select {
	case err := <-g.ended:
		g.says(err.Error(), words...)
		return err
	case <-time.After(time.Hour):
		g.Fatal("the link goes on")
		return nil
	}
}

func (g *rig) says(got string, words ...string) {
	g.Helper()
	for _, word := range words {
		if !strings.Contains(got, word) {
			g.Errorf("%q lacks %q", got, word)
		}
	}
}

// seen returns the visits of one kind, or all for "", once nothing more is about to happen.
func (g *rig) seen(what string) []visit {
	synctest.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(g.visits), func(v visit) bool { return what != "" && v.what() != what })
}

func (g *rig) wantVisits(what string, want int) []visit {
	g.Helper()
	visits := g.seen(what)
	if len(visits) != want {
		g.Fatalf("the server saw %s %d times, want %d", what, len(visits), want)
	}
	return visits
}

func (g *rig) wantHeaders(v visit, pairs ...string) {
	g.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if got := v.r.Header.Get(pair[0]); got != pair[1] {
			g.Errorf("%s has %s: %q, want %q", v.what(), pair[0], got, pair[1])
		}
	}
}

func (g *rig) took(since time.Time, want time.Duration) {
	g.Helper()
	if got := time.Since(since); got != want {
		g.Errorf("it took %v, want %v", got, want)
	}
}

// tookPauses checks a time in which there were pauses of so long, which are up to a fifth shorter at random.
func (g *rig) tookPauses(since time.Time, exact, pauses time.Duration) {
	g.Helper()
	if got := time.Since(since) - exact; got > pauses || got < pauses*4/5 {
		g.Errorf("the pauses took %v, want %v", got, pauses)
	}
}

func (g *rig) logged() string {
	synctest.Wait()
	g.mu.Lock()
	defer g.mu.Unlock()
	return strings.Join(g.log, "\n")
}

// inTurn meets each visit in the next way, and behaves after the last.
func inTurn(ways ...func(visit)) func(visit) {
	var turn atomic.Int64
	return func(v visit) {
		if i := int(turn.Add(1)); i <= len(ways) {
			ways[i-1](v)
		} else {
			v.behave()
		}
	}
}

func status(code int, body string, header ...string) func(visit) {
	return func(v visit) { v.status(code, body, header...) }
}
