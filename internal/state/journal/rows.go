package journal

import (
	"cmp"
	"os"
	"slices"
	"sync"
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
func (j *Journal) SetClientSession(id string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.row.ClientSession = id
}

// Unwell reports whether the server or one of its calls needs attention.
func (r Row) Unwell() bool { return r.State.Unwell() || r.HasOverdueCall() }

// HasOverdueCall reports whether a call in flight has been silent for too long.
func (r Row) HasOverdueCall() bool {
	return slices.ContainsFunc(r.InFlight, func(call InFlight) bool { return call.Overdue })
}

// Publish sets the server's row in `preheat status`. A journal has no row before the first call.
func (j *Journal) Publish(status server.Status) {
	j.update(func() {
		j.followStatus(status)
		j.followIncident(status)
		j.row.set(status)
	})
}

// SetChoice shows in the row what --start auto chose, and why.
func (j *Journal) SetChoice(mode server.StartMode, reason string) {
	j.update(func() { j.row.Auto = Choice{mode, reason} })
}

// Keep marks the row as a process that the keeper holds, with this many sessions on it.
func (j *Journal) Keep(sessions int) {
	j.update(func() {
		if sessions > max(j.row.Sessions, 1) {
			j.pending.span().SessionsSharing++
		}
		j.row.Kept = true
		j.row.Sessions = sessions
	})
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
func (j *Journal) currentRow() (row Row, shown bool) {
	j.counting.Store(false)
	j.mu.Lock()
	row = j.row
	shown = row.State != "" && !j.closed
	j.mu.Unlock()

	row.Server = j.server.Name
	row.Folder = j.server.Dir
	row.Start = cmp.Or(j.server.Start, server.Fresh)
	row.Cause = j.field(row.Cause)
	row.Client = j.field(row.Client)
	row.Calls = max(row.Calls, j.calls.Load())
	row.InFlight = slices.Clone(row.InFlight)
	for i, call := range row.InFlight {
		row.InFlight[i].Tool = j.field(call.Tool)
	}
	row.Entry = j.entry()
	row.Session = j.session
	return row, shown
}
