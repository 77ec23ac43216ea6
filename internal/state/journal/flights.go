package journal

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/awake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/usage"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Overdue is the state of an incident in which a call has been silent for too long. The server itself stays ready.
const Overdue server.State = "overdue"

const (
	// firstLook is how long after a call the calls in flight are looked at, and nextLook how often from then on.
	firstLook = 200 * time.Millisecond
	nextLook  = time.Second

	// A call is overdue after three times its tool's slowest, but no sooner than minOverdue.
	// While the tool has too few recorded calls, it is overdue after unmeasuredOverdue.
	minOverdue        = 30 * time.Second
	unmeasuredOverdue = 10 * time.Minute

	// maxShown bounds the calls in a row. Those that are overdue come first, and then the oldest.
	maxShown = 100
)

// A Flight is a call of a tool that has been sent and not answered.
type Flight struct {
	ID      int64 // unique in the session
	Tool    string
	Sent    time.Time
	Heard   time.Time // when the server last reported progress with it; zero if never
	Excused bool      // the server is waiting for the client, or the client is not reading
}

// An InFlight is a call in flight as `preheat status` shows it.
type InFlight struct {
	Tool    string    `json:"tool"`
	Since   time.Time `json:"since"`
	ForMS   float64   `json:"for_ms"` // worked out when the row is read
	Overdue bool      `json:"overdue"`
}

// A flightWatch looks at the calls in flight now and then, so that a call itself costs no timer.
// While there are none, it does nothing.
type flightWatch struct {
	*common
	show    func([]InFlight)
	overdue func(tool, cause string)

	armed atomic.Bool // a look is on its way
	timer atomic.Pointer[awake.Timer]
	list  atomic.Pointer[func() []Flight]

	mu      sync.Mutex // held for a whole look
	watched map[int64]*watchedCall
}

type watchedCall struct {
	heard    time.Time
	silent   time.Duration // counts only the time in which this process ran
	limit    time.Duration // 0 until the record has been read
	reason   string        // for the limit
	reported bool
}

// WatchCalls gives the journal a way to list the calls in flight, which it shows in the row and
// reports when they are overdue. It calls list on a goroutine of its own, with none of its locks held.
func (w *flightWatch) WatchCalls(list func() []Flight) { w.list.Store(&list) }

// claim sets a flag, and reports whether it was clear. It only reads a flag that is set, which is far cheaper.
func claim(flag *atomic.Bool) bool { return !flag.Load() && flag.CompareAndSwap(false, true) }

func (w *flightWatch) lookAfter(pause time.Duration) {
	if w.list.Load() != nil && claim(&w.armed) {
		w.timer.Store(awake.AfterFunc(pause, func() { w.look(pause) }))
	}
}

func (w *flightWatch) stopLooking() {
	w.list.Store(nil)
	w.timer.Load().Stop()
}

// look adds the time that has passed to each call's silence, and brings the row up to date.
func (w *flightWatch) look(passed time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.armed.Store(false) // before the listing, so that no call slips in between unseen
	list := w.list.Load()
	if list == nil {
		return
	}
	flights := (*list)()
	slices.SortFunc(flights, func(a, b Flight) int { return cmp.Compare(a.ID, b.ID) })
	if len(flights) > 0 {
		w.lookAfter(nextLook)
	}

	watched := make(map[int64]*watchedCall, len(flights))
	reportedTools := map[string]bool{}
	for _, flight := range flights {
		call := cmp.Or(w.watched[flight.ID], new(watchedCall))
		call.follow(flight, passed)
		watched[flight.ID] = call
		if call.reported {
			reportedTools[flight.Tool] = true
		}
	}
	w.watched = watched

	record := sync.OnceValue(func() usage.Span { return usage.OfEntry(w.home, w.server) })
	var overdue, others []InFlight
	for _, flight := range flights {
		call := watched[flight.ID]
		if call.limit == 0 && call.silent >= minOverdue {
			span := record()
			call.limit, call.reason = overdueLimit(span.Tool(w.field(flight.Tool)))
		}
		shown := InFlight{Tool: flight.Tool, Since: flight.Sent, Overdue: call.limit > 0 && call.silent >= call.limit}
		if !shown.Overdue {
			others = append(others, shown)
			continue
		}
		overdue = append(overdue, shown)
		// All calls that hang on one tool at the same time are one incident.
		if !reportedTools[flight.Tool] {
			w.overdue(flight.Tool, fmt.Sprintf("a call to %q has sent nothing for %s; %s", flight.Tool, text.Duration(call.limit), call.reason))
		}
		reportedTools[flight.Tool] = true
		call.reported = true
	}
	shown := slices.Concat(overdue, others)
	w.show(shown[:min(len(shown), maxShown)])
}

func (c *watchedCall) follow(flight Flight, passed time.Duration) {
	heard := flight.Sent
	if flight.Heard.After(heard) {
		heard = flight.Heard
	}
	switch {
	case flight.Excused:
		c.silent = 0
	case heard.Equal(c.heard):
		c.silent += passed
	default:
		c.silent = min(time.Since(heard), passed)
	}
	c.heard = heard
}

// overdueLimit returns how long a call of a tool may be silent, and why.
func overdueLimit(tool usage.Tool) (limit time.Duration, reason string) {
	if tool.Answered() < usage.EnoughCalls {
		return unmeasuredOverdue, "too few calls are on record to say what is usual"
	}
	reason = fmt.Sprintf("the slowest of %d recorded calls took %s", tool.Answered(), text.Duration(tool.Slowest()))
	return max(3*tool.Slowest(), minOverdue), reason
}
