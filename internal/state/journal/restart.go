package journal

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

// A restart is asked for over a socket beside the process's status file, with one line of JSON each way.
// A process that waits on a socket is not woken, and an asker learns how the restart went.
const (
	// maxRequest and requestWait bound what one connection can cost before it has asked for anything.
	maxRequest  = 16 << 10
	requestWait = 10 * time.Second
)

type restartRequest struct {
	Version int    `json:"version"`
	Session string `json:"session"`
	Reason  string `json:"reason"`
}

type restartAnswer struct {
	Ended   bool   `json:"ended,omitempty"` // the session is no longer there
	Failure string `json:"failure,omitempty"`
}

var (
	// ErrSessionEnded means that a session ended before its server was restarted.
	ErrSessionEnded = errors.New("the session has ended")
	// ErrUnreachable means that a running session takes no requests.
	ErrUnreachable = errors.New("its session cannot be reached, perhaps because another version of preheat runs it; restart the server from the client")
)

// RestartAsked is the reason that `preheat restart` gives, by which a step can tell it from a change of files.
const RestartAsked = "preheat restart was run"

// A RestartStep is one thing to do when the user has a server restarted. The reason is for the log.
type RestartStep = func(ctx context.Context, reason string) error

// A restarter holds the steps of a restart.
type restarter struct {
	mu    sync.Mutex
	steps []RestartStep
}

// OnRestart adds a step to [Journal.Restart]. The step that restarts the server returns once
// that is ready again, or with the reason why it is not.
func (r *restarter) OnRestart(step RestartStep) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.steps = append(r.steps, step)
}

// Restart takes the steps in the order in which they were added, up to the first that fails.
func (r *restarter) Restart(ctx context.Context, reason string) error {
	r.mu.Lock()
	steps := r.steps
	r.mu.Unlock()
	for _, step := range steps {
		err := step(ctx, reason)
		if err != nil {
			return err
		}
	}
	return nil
}

// AcceptRestarts lets other processes call [Journal.Restart] by way of [RequestRestart], for as long as there is a row.
func (j *Journal) AcceptRestarts() { j.flusher.acceptsRestarts.Store(true) }

// RequestRestart has the process behind a row restart its server, and returns once that is done.
// If ctx ends first, the restart goes on.
func RequestRestart(ctx context.Context, home state.Dir, row Row, reason string) error {
	conn, err := state.DialSocket(home.Path(statusFolder, processOf(row.Session)+socketSuffix))
	if err != nil && isRunning(home, row.Session) {
		return ErrUnreachable
	}
	if err != nil {
		return ErrSessionEnded
	}
	defer conn.Close()
	// The request goes out even if ctx has ended. If the write fails, so does the read.
	_, _ = conn.Write(jsonLine(restartRequest{formatVersion, row.Session, reason}))
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	var answer restartAnswer
	err = json.NewDecoder(conn).Decode(&answer)
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil || answer.Ended:
		return ErrSessionEnded
	case answer.Failure != "":
		return errors.New(answer.Failure)
	}
	return nil
}

// serveRestarts answers requests until the listener is closed.
func (f *flusher) serveRestarts(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // the process may be out of descriptors for a moment
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go f.serveRestart(conn)
	}
}

func (f *flusher) serveRestart(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Now().Add(requestWait))
	var request restartRequest
	err := json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&request)
	if err != nil {
		return
	}
	_, _ = conn.Write(jsonLine(f.restart(request))) // the asker need not have waited
}

func (f *flusher) restart(request restartRequest) restartAnswer {
	if request.Version != formatVersion {
		return restartAnswer{Failure: ErrUnreachable.Error()}
	}
	f.mu.Lock()
	journals := slices.Clone(f.journals)
	f.mu.Unlock()
	i := slices.IndexFunc(journals, func(j *Journal) bool { return j.session == request.Session })
	if i < 0 {
		return restartAnswer{Ended: true}
	}
	j := journals[i]
	err := j.Restart(j.Context(), request.Reason)
	j.Sync() // the asker's next step may be `preheat status`
	switch {
	case err == nil:
		return restartAnswer{}
	case !j.isOpen():
		return restartAnswer{Ended: true}
	}
	return restartAnswer{Failure: j.field(err.Error())}
}
