//go:build linux

package chaos_test

import (
	"context"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func openShims(s *stage) []client {
	return s.openStdio([]string{"a_query"}, "run", slices.Concat(s.flags(), []string{"--name", "a", "--"}, s.mock("a", "legacy")))
}

func openGateways(s *stage) []client {
	config, tools := s.config("legacy")
	return s.openStdio(tools, "serve", append(s.flags(), "-c", config))
}

// openStdio opens two sessions where they share a server. A lone one gets a spare at each restart.
func (s *stage) openStdio(tools []string, verb string, args []string) []client {
	clients := []client{s.newStdio(tools, s.command(verb, args...))}
	if s.mode == server.Shared {
		clients = append(clients, s.newStdio(tools, s.command(verb, args...)))
	}
	return clients
}

// A front is a running preheat.
type front struct {
	t       *testing.T
	cmd     *exec.Cmd
	stderr  string        // a path
	reading *sync.RWMutex // is locked while its client pauses
}

func (s *stage) start(cmd *exec.Cmd) front {
	stderr, err := os.CreateTemp(string(s.home), "stderr")
	if err == nil {
		defer stderr.Close()
		cmd.Stderr = stderr
		err = cmd.Start()
	}
	if err != nil {
		s.t.Fatal(err)
	}
	s.fronts = append(s.fronts, cmd.Process.Pid)
	f := front{s.t, cmd, stderr.Name(), new(sync.RWMutex)}
	s.t.Cleanup(func() {
		if s.t.Failed() {
			_ = cmd.Process.Signal(syscall.SIGQUIT)
			_ = cmd.Wait()
			s.t.Logf("stderr of %s:\n%.20000s", cmd.Args[1], strings.ReplaceAll(f.said(), "a warning\n", ""))
		}
	})
	return f
}

func (f front) pid() int { return f.cmd.Process.Pid }

func (f front) pause(d time.Duration) {
	f.reading.Lock()
	defer f.reading.Unlock()
	time.Sleep(d)
}

// A pausableReader begins no read during a pause.
type pausableReader struct {
	io.Reader
	reading *sync.RWMutex
}

func (r pausableReader) Read(p []byte) (int, error) {
	r.reading.RLock()
	r.reading.RUnlock() //nolint:staticcheck // Holding the lock through the read would keep a pause from beginning.
	return r.Reader.Read(p)
}

func (f front) said() string {
	data, _ := os.ReadFile(f.stderr)
	return string(data)
}

// end has preheat stop, which it must do in good order.
func (f front) end(stop func()) {
	defer time.AfterFunc(testkit.Patience, func() { _ = f.cmd.Process.Signal(syscall.SIGQUIT) }).Stop()
	stop()
	if err := f.cmd.Wait(); err != nil {
		f.t.Errorf("%s ended with %v", f.cmd.Args[1], err)
	}
}

// A stdio is a legacy client on preheat's pipes.
type stdio struct {
	front
	names []string
	stdin io.Closer
	out   *jsonrpc.Writer
	read  chan struct{} // closed at the end of the output

	mu   sync.Mutex
	open map[int64]chan jsonrpc.Message // cancelled requests stay, since an answer may be on its way
}

func (s *stage) newStdio(tools []string, cmd *exec.Cmd) *stdio {
	stdin, _ := cmd.StdinPipe() // if these fail, so does the start
	stdout, _ := cmd.StdoutPipe()
	c := &stdio{
		front: s.start(cmd), names: tools, stdin: stdin, out: jsonrpc.NewWriter(stdin),
		read: make(chan struct{}), open: map[int64]chan jsonrpc.Message{},
	}
	go func() {
		defer close(c.read)
		_ = jsonrpc.Pump(pausableReader{stdout, c.reading}, jsonrpc.SinkFunc(c.receive), func(bad jsonrpc.BadLine) { c.t.Errorf("noise reached the client: %q", bad.Line) })
	}()
	handshake(s.t, c, c.send)
	return c
}

func handshake(t *testing.T, c client, send func(jsonrpc.Message)) {
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	if reply, _ := c.request(ctx, -1, mcp.Initialize, testkit.Handshake(mcp.LatestLegacy).Params); reply.Kind != jsonrpc.Result {
		t.Fatalf("initialize got %s", reply.Body)
	}
	send(jsonrpc.NewNotification(mcp.Initialized, nil))
	if reply, _ := c.request(ctx, -2, mcp.Tools.Method(), nil); reply.Kind != jsonrpc.Result {
		t.Fatalf("tools/list got %s", reply.Body)
	}
}

func (c *stdio) receive(m jsonrpc.Message) {
	if !m.IsReply() {
		return
	}
	id, _ := m.ID.Int()
	c.mu.Lock()
	defer c.mu.Unlock()
	if answer := c.open[id]; answer != nil {
		answer <- m.Clone()
		delete(c.open, id)
	} else {
		c.t.Errorf("an answer that is not owed: %s", m.Bytes())
	}
}

func (c *stdio) send(m jsonrpc.Message) {
	c.out.Send(m)
	c.out.Flush()
}

func (c *stdio) request(ctx context.Context, id int64, method string, params jsonrpc.Value) (jsonrpc.Message, bool) {
	answer := make(chan jsonrpc.Message, 1)
	c.mu.Lock()
	c.open[id] = answer
	c.mu.Unlock()
	c.send(jsonrpc.NewRequest(jsonrpc.Int(id), method, params))
	select {
	case reply := <-answer:
		return reply, true
	case <-c.read:
	case <-ctx.Done():
		c.send(mcp.Cancel(jsonrpc.Int(id), "chaos"))
	}
	return jsonrpc.Message{}, false
}

func (c *stdio) tools() []string { return c.names }
func (c *stdio) rest()           {}

func (c *stdio) close() {
	c.end(func() {
		_ = c.stdin.Close()
		<-c.read
	})
}
