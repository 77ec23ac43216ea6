package proc

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

var _ transport.Link = (*Process)(nil)

// A watched is a process with all that comes out of it.
type watched struct {
	*Process
	recorder recorder
	ended    chan error
}

type recorder struct{ messages, stderr chan string }

func newRecorder() recorder { return recorder{make(chan string, 2000), make(chan string, 2000)} }

func (r recorder) Send(m jsonrpc.Message) { r.messages <- string(m.Append(nil)) }
func (r recorder) Stderr(line []byte)     { r.stderr <- string(line) }
func (recorder) Noise([]byte)             {}
func (recorder) Flush()                   {}
func (recorder) Failed(jsonrpc.Failure)   {}

func start(t testing.TB, s server.Spec) watched {
	t.Helper()
	r := newRecorder()
	p, err := Start(s, r)
	if err != nil {
		t.Fatal(err)
	}
	return observe(t, p, r)
}

func observe(t testing.TB, p *Process, r recorder) watched {
	t.Cleanup(p.Close)
	w := watched{p, r, make(chan error, 1)}
	go func() { w.ended <- p.Receive(r) }()
	return w
}

// echoes checks that the server sends a message back.
func (w watched) echoes(t testing.TB, line string) {
	t.Helper()
	w.Send(message(t, line))
	w.Flush()
	if got := next(t, w.recorder.messages); got != line {
		t.Fatalf("got %.80q back, want %.80q", got, line)
	}
}

func (w watched) wantExit(t *testing.T, status int, how string) {
	t.Helper()
	err := next(t, w.ended)
	if exit, ok := errors.AsType[*transport.ExitError](err); !ok || exit.Status != status || exit.How != how {
		t.Fatalf("Receive = %#v, want status %d: %s", err, status, how)
	}
}

func nextPIDs(t *testing.T, lines <-chan string, n int) (pids []int) {
	t.Helper()
	for range n {
		pid, err := strconv.Atoi(next(t, lines))
		if err != nil {
			t.Fatal(err)
		}
		pids = append(pids, pid)
	}
	return pids
}

func next[T any](t testing.TB, from <-chan T) (got T) {
	t.Helper()
	select {
	case got = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return got
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for began := time.Now(); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

func awaitEnd(t *testing.T, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		eventually(t, "process "+strconv.Itoa(pid)+" ended", func() bool { return !isRunning(pid) })
	}
}
