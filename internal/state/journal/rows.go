package journal

import (
	"cmp"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A Row is one running server.
type Row struct {
	Server   string           `json:"server"`
	State    server.State     `json:"state"`
	Cause    string           `json:"cause"` // of the last failure; it stays after a recovery
	Client   string           `json:"client"`
	Folder   string           `json:"folder"`
	Start    server.StartMode `json:"start"`
	Auto     Choice           `json:"auto,omitzero"`
	ReadyMS  float64          `json:"ready_ms"`
	Restarts int              `json:"restarts"`
	Calls    int64            `json:"calls"`
	InFlight []InFlight       `json:"in_flight"`
	Tools    int              `json:"tools"`
	Listed   bool             `json:"listed"` // the client has its tool list
	ListedAt time.Time        `json:"listed_at,omitzero"`
	StandIn  bool             `json:"stand_in"` // that list is only preheat_status
	Kept     bool             `json:"kept"`     // the row is the keeper's, not a session's
	Sessions int              `json:"sessions,omitempty"`
	Started  time.Time        `json:"started"`
	PID      int              `json:"pid"`     // the server's, if it has a process
	Entry    string           `json:"entry"`   // the server's ID, for [Starts]
	Session  string           `json:"session"` // ties the row to its failures
	Origin
}

// A Choice is the start mode that --start auto chose for a session.
type Choice struct {
	Start  server.StartMode `json:"start"`
	Reason string           `json:"reason"`
}

// An Origin tells whose session a row or a failure belongs to.
type Origin struct {
	PreheatPID    int    `json:"preheat_pid"`
	ParentPID     int    `json:"parent_pid"`               // as a rule, the client
	ClientSession string `json:"client_session,omitempty"` // the client's own id for the conversation
}

// The parent is asked for once, since a process whose parent has gone is given another.
var parentPID = sync.OnceValue(os.Getppid)

// SetClientSession records the id that the client has given its conversation.
func (c *common) SetClientSession(id string) { c.clientSession.Store(&id) }

func (c *common) origin() Origin {
	origin := Origin{PreheatPID: os.Getpid(), ParentPID: parentPID()}
	id := c.clientSession.Load()
	if id != nil {
		origin.ClientSession = *id
	}
	return origin
}

// Unwell reports whether the server or one of its calls needs attention.
func (r Row) Unwell() bool { return r.State.Unwell() || r.HasOverdueCall() }

// HasOverdueCall reports whether a call in flight has been silent for too long.
func (r Row) HasOverdueCall() bool {
	return slices.ContainsFunc(r.InFlight, func(call InFlight) bool { return call.Overdue })
}

// A statusRow is a journal's row in `preheat status`.
type statusRow struct {
	*common
	calls    atomic.Int64
	counting atomic.Bool // a write of the count is on its way

	mu  sync.Mutex
	row Row // its State is empty until the first status
}

// SetChoice shows in the row what --start auto chose, and why.
func (s *statusRow) SetChoice(mode server.StartMode, reason string) {
	s.update(&s.mu, func() { s.row.Auto = Choice{mode, reason} })
}

// setStatus returns the row as it was before.
func (s *statusRow) setStatus(status server.Status) (before Row) {
	s.update(&s.mu, func() {
		before = s.row
		s.row.set(status)
	})
	return before
}

// setKept returns how many sessions there were before.
func (s *statusRow) setKept(sessions int) (before int) {
	s.update(&s.mu, func() {
		before = s.row.Sessions
		s.row.Kept = true
		s.row.Sessions = sessions
	})
	return before
}

func (s *statusRow) countSentCall() {
	s.calls.Add(1)
	if claim(&s.counting) {
		s.flusher.schedule(eventually)
	}
}

func (s *statusRow) showInFlight(calls []InFlight) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(calls, s.row.InFlight) {
		s.row.InFlight = calls
		s.flusher.schedule(soon)
	}
}

// hideInFlight takes a call that has ended out of the row, without waiting for the next look at the calls.
func (s *statusRow) hideInFlight(tool string, sent time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.row.InFlight, func(shown InFlight) bool { return shown.Tool == tool && shown.Since.Sub(sent).Abs() < firstLook })
	if i >= 0 {
		s.row.InFlight = slices.Delete(s.row.InFlight, i, i+1)
		s.flusher.schedule(soon)
	}
}

func (r *Row) set(status server.Status) {
	if status.Listed && (!r.Listed || r.StandIn != status.StandIn) {
		r.ListedAt = time.Now()
	}
	r.State = status.State
	r.Cause = status.Cause
	r.Client = status.Client
	r.PID = status.PID
	r.ReadyMS = text.Millis(status.ReadyIn)
	r.Restarts = status.Restarts
	r.Calls = status.Calls
	r.Tools = status.Tools
	r.Listed = status.Listed
	r.StandIn = status.StandIn
}

// currentRow returns the row, masked, and whether there is one to show.
func (s *statusRow) currentRow() (row Row, shown bool) {
	s.counting.Store(false)
	s.mu.Lock()
	row = s.row
	row.InFlight = slices.Clone(row.InFlight)
	shown = row.State != "" && s.isOpen()
	s.mu.Unlock()

	row.Server = s.server.Name
	row.Folder = s.server.Dir
	row.Start = cmp.Or(s.server.Start, server.Fresh)
	row.Cause = s.field(row.Cause)
	row.Client = s.field(row.Client)
	row.Calls = max(row.Calls, s.calls.Load())
	for i, call := range row.InFlight {
		row.InFlight[i].Tool = s.field(call.Tool)
	}
	row.Entry = s.entry()
	row.Session = s.session
	row.Origin = s.origin()
	return row, shown
}
