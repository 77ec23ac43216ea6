package journal

import (
	"errors"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/usage"
)

// A Call is one finished call of a tool.
type Call = usage.Call

// An Outcome is how a call ended.
type Outcome = usage.Outcome

// The outcomes of a call, so that a session needs no second package to record one.
const (
	Succeeded = usage.Succeeded
	Errored   = usage.Errored
	Cancelled = usage.Cancelled
	TimedOut  = usage.TimedOut
	Lost      = usage.Lost
	Refused   = usage.Refused
)

// maxPendingLists bounds the tool lists that wait for a flush, should a server change them without pause.
const maxPendingLists = 4

// sessionFacts are the things that the record counts once for each session.
type sessionFacts struct {
	begun, started, used, lacking bool
}

// A recorder adds up a session's part of the record of usage.
type recorder struct {
	*common
	history *history

	mu            sync.Mutex
	client        string
	facts         sessionFacts
	counted       sessionFacts // those that are in the record
	everReady     bool
	wasReady      bool // the present process has been ready, so a failure of it is a crash
	measureMemory func(pid int) int64
	pending       pendingUsage
}

type pendingUsage struct {
	sums       *usage.Span
	lists      [][]jsonrpc.Value
	measurePID int // a process whose memory is to be measured
}

// span returns the pending sums, for the caller to add to.
func (p *pendingUsage) span() *usage.Span {
	if p.sums == nil {
		p.sums = new(usage.Span)
	}
	return p.sums
}

// BeginSession counts a client's session. Without it, as when a server is only checked, starts and calls count but no session does.
func (r *recorder) BeginSession() {
	r.update(&r.mu, func() {
		r.facts.begun = true
		r.countSession()
	})
}

// RecordUse notes that the client has needed the server for something other than a list.
func (r *recorder) RecordUse() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.noteUse()
}

func (r *recorder) noteUse() {
	if !r.facts.used {
		r.facts.used = true
		r.countSession()
		r.flusher.schedule(eventually)
	}
}

// RecordAbsence notes that the client's first tool list went without this server's tools.
func (r *recorder) RecordAbsence() {
	r.update(&r.mu, func() {
		r.facts.lacking = true
		r.countSession()
	})
}

// RecordTools records the definitions of all the server's tools, as it has just listed them.
// The journal reads them later, so the caller must not change them.
func (r *recorder) RecordTools(tools []jsonrpc.Value) {
	r.update(&r.mu, func() { r.pending.lists = lastOf(append(r.pending.lists, tools), maxPendingLists) })
}

// MeasureMemory has the journal record what measure returns for the server's process, after each start.
func (r *recorder) MeasureMemory(measure func(pid int) int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.measureMemory = measure
}

func (r *recorder) count(add func(*usage.Span)) {
	r.update(&r.mu, func() { add(r.pending.span()) })
}

func (r *recorder) countFailedStart() {
	r.count(func(span *usage.Span) {
		span.FailedStarts++
		r.wasReady = false
	})
}

func (r *recorder) countIfCrash() {
	r.count(func(span *usage.Span) {
		if r.wasReady {
			span.Crashes++
		}
		r.wasReady = false
	})
}

func (r *recorder) addCall(call Call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending.sums == nil {
		r.flusher.schedule(eventually)
	}
	r.pending.span().AddCall(call)
	r.noteUse()
}

// countSession adds the facts that have become true to the record. The caller holds r.mu.
func (r *recorder) countSession() {
	if !r.facts.begun || r.facts == r.counted {
		return
	}
	span := r.pending.span()
	if !r.counted.begun {
		span.Sessions++
	}
	if r.facts.started && !r.counted.started {
		span.SessionsStarted++
	}
	if r.facts.used && !r.counted.used {
		span.SessionsUsed++
	}
	if r.facts.lacking && !r.counted.lacking {
		span.SessionsLacking++
	}
	if !r.counted.begun || r.facts.used != r.counted.used {
		r.history.setUse(sessionUse{Used: r.facts.used})
	}
	r.counted = r.facts
}

// endSession says that a session which has not used the server will not do so any more.
func (r *recorder) endSession() {
	r.update(&r.mu, func() {
		if r.facts.begun && !r.facts.used {
			r.history.setUse(sessionUse{Ended: true})
		}
	})
}

// followStatus takes what the record needs from a new status, and from the row as it was before.
func (r *recorder) followStatus(before Row, status server.Status) {
	r.update(&r.mu, func() {
		r.client = status.Client
		if status.State != server.Idle && status.State != server.Stopped {
			r.facts.started = true
		}
		if status.StandIn && !before.Listed {
			r.facts.lacking = true
		}
		r.countSession()
		if status.State == server.Starting || status.State == server.Idle {
			r.wasReady = false
		}
		if status.State != server.Ready || before.State == server.Ready {
			return
		}
		if r.facts.begun && !r.everReady && before.Listed && !before.StandIn {
			r.pending.span().BootHidden += min(time.Since(before.ListedAt), status.ReadyIn)
		}
		r.pending.measurePID = status.PID
		r.everReady = true
		r.wasReady = true
	})
}

// write completes the pending sums with what takes time to find out, and stores them.
func (r *recorder) write() error {
	r.mu.Lock()
	pending := r.pending
	r.pending = pendingUsage{}
	client := r.client
	measure := r.measureMemory
	r.mu.Unlock()

	var err error
	for _, tools := range pending.lists {
		err = errors.Join(err, r.writeList(&pending, r.field(client), tools))
	}
	if pending.measurePID != 0 && measure != nil {
		pending.span().MemoryBytes = measure(pending.measurePID)
	}
	if pending.sums == nil {
		return err
	}
	span := *pending.sums
	span.Time = time.Now()
	span.Server = r.server.Name
	span.Entry = r.entry()
	span.RenameTools(r.field)
	return errors.Join(err, usage.Append(r.home, span))
}

func (r *recorder) writeList(pending *pendingUsage, client string, tools []jsonrpc.Value) error {
	change, err := usage.StoreList(r.home, r.server, client, usage.ListOf(tools, r.field))
	if err != nil || change == nil {
		return err
	}
	span := pending.span()
	span.Changes = append(span.Changes, *change)
	notice := Notice{
		Version: formatVersion, Time: change.Time, Server: r.server.Name,
		Text: "has different tools: " + change.String(), Client: client, Origin: r.origin(),
	}
	return changesFile.append(r.home, jsonLine(notice))
}
