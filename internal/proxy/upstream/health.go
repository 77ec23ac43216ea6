package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/proxy/upstream/lifecycle"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// wellAfter is how long a server must stay up for its next failure to be a new incident.
const wellAfter = 10 * time.Second

// health holds a server's status. It makes every change of state, tells those who watch, and words the state.
type health struct {
	*core
	// toolsProblem says why a ready server is of no use to a model yet, or is empty.
	toolsProblem func() string

	status  server.Status
	changed chan struct{}   // closed and replaced when the status changes
	history []time.Duration // earlier start times, sorted

	inIncident bool // the user has been told, and the server has not been well since
	recovery   *timer
}

func newHealth(c *core) *health {
	return &health{core: c, status: server.Status{Server: c.name, State: server.Idle}, changed: make(chan struct{})}
}

func (h *health) state() server.State { return h.status.State }

// move is the only place where the state changes. The caller publishes it.
func (h *health) move(event lifecycle.Event) {
	next, err := lifecycle.Next(h.status.State, event)
	if err != nil {
		h.journal.Warn(fmt.Errorf("a fault in preheat: %w", err))
		return
	}
	h.status.State = next
	h.recovery.stop()
	if next == server.Ready && h.inIncident {
		h.recovery = h.after(wellAfter, h.endIncident)
	}
}

// publish tells the journal, the client and all who wait of the present status.
func (h *health) publish() {
	h.wake()
	h.journal.Publish(h.status)
	h.client.Changed(h.status)
}

// wake has those who wait for the server look again.
func (h *health) wake() {
	close(h.changed)
	h.changed = make(chan struct{})
}

// incident raises the alarm, once for each spell of being missing.
func (h *health) incident(cause string) {
	if h.inIncident {
		return
	}
	h.inIncident = true
	event := h.status
	event.Cause = cause
	h.journal.Incident(event)
}

func (h *health) endIncident() { h.inIncident = false }

// usable reports whether the server is ready and its tools are known.
func (h *health) usable() bool { return h.state() == server.Ready && h.toolsProblem() == "" }

// needsUser reports whether waiting will not bring the server back.
func (h *health) needsUser() bool {
	return h.state() == server.Failed || h.state() == server.NeedsLogin || h.state() == server.Stopped
}

// slowestStart returns the slowest recorded start, or 0.
func (h *health) slowestStart() time.Duration {
	if len(h.history) == 0 {
		return 0
	}
	return h.history[len(h.history)-1]
}

func (h *health) missing(cause string) server.Missing {
	return server.Missing{Server: h.name, State: h.state(), Cause: cause}
}

// describe words the end of a process for a person, to follow the server's name.
func (h *health) describe(err error) string {
	cause, output, _ := strings.Cut(h.quote(err), server.OutputMark)
	if _, exited := errors.AsType[*transport.ExitError](err); exited {
		cause += " after " + text.Duration(time.Since(h.instance.started))
	}
	output = cmp.Or(output, h.journal.Tail())
	if output == "" {
		return cause
	}
	if known := recognise(output); known != "" {
		cause += " (" + known + ")"
	}
	return cause + server.OutputMark + output
}

// cause tells a person why the server is in its present state.
func (h *health) cause() string {
	switch h.state() {
	case server.Stopped:
		return "the session has ended"
	case server.Idle:
		return "is not running, and starts when it is called"
	case server.Ready:
		return h.toolsProblem()
	case server.Starting:
		return "has not answered yet"
	default:
		return cmp.Or(h.status.Cause, "has not answered yet")
	}
}

// situation tells a model of the server's present state, without a full stop.
func (h *health) situation() string {
	subject := fmt.Sprintf("MCP server %q", h.name)
	cause := h.forModel(h.cause())
	switch h.state() {
	case server.Starting:
		return subject + " is still starting" + h.howLong()
	case server.Stuck:
		return fmt.Sprintf("%s looks stuck%s: it %s", subject, h.howLong(), cause)
	case server.Restarting:
		return fmt.Sprintf("%s is restarting: it %s", subject, cause)
	case server.Failed:
		return fmt.Sprintf("%s has failed: it %s", subject, cause)
	case server.NeedsLogin:
		return subject + " " + cause
	case server.Ready:
		if h.usable() {
			return subject + " is ready"
		}
		return subject + " is running, but " + cause
	default:
		return fmt.Sprintf("%s is %s", subject, h.state())
	}
}

// forModel returns a cause without what the server printed, and says where the user finds that.
// No masking can be complete, and without preheat the output would not reach the model either.
func (h *health) forModel(cause string) string {
	ownWords, _, printed := strings.Cut(cause, server.OutputMark)
	if !printed {
		return cause
	}
	return fmt.Sprintf("%s; the user can see its output with `preheat logs %s`", ownWords, text.Word(h.name))
}

func (h *health) howLong() string {
	if h.instance == nil {
		return ""
	}
	said := " after " + text.Duration(time.Since(h.instance.started))
	if len(h.history) > 0 {
		said += fmt.Sprintf(" (usually %s)", text.Duration(h.history[len(h.history)/2]))
	}
	return said
}

func deadlineCause(deadline time.Duration) string {
	return fmt.Sprintf("deadline of %v passed", deadline.Round(time.Millisecond))
}
