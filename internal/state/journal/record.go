package journal

import (
	"errors"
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

// progress is how far the session and its server have come.
type progress struct {
	facts     sessionFacts
	counted   sessionFacts // those that are in the record
	everReady bool
	wasReady  bool // the present process has been ready, so a failure of it is a crash
	lastStart startOutcome
}

// BeginSession counts a client's session. Without it, as when a server is only checked, starts and calls count but no session does.
func (j *Journal) BeginSession() {
	j.update(func() {
		j.progress.facts.begun = true
		j.countSession()
	})
}

// RecordUse notes that the client has needed the server for something other than a list.
func (j *Journal) RecordUse() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.noteUse()
}

func (j *Journal) noteUse() {
	if j.progress.facts.used || j.closed {
		return
	}
	j.progress.facts.used = true
	j.countSession()
	j.flusher.schedule(eventually)
}

// RecordAbsence notes that the client's first tool list went without this server's tools.
func (j *Journal) RecordAbsence() {
	j.update(func() {
		j.progress.facts.lacking = true
		j.countSession()
	})
}

// countSession adds the facts that have become true to the record. The caller holds j.mu.
func (j *Journal) countSession() {
	facts := j.progress.facts
	counted := j.progress.counted
	if !facts.begun || facts == counted {
		return
	}
	span := j.pending.span()
	if !counted.begun {
		span.Sessions++
	}
	if facts.started && !counted.started {
		span.SessionsStarted++
	}
	if facts.used && !counted.used {
		span.SessionsUsed++
	}
	if facts.lacking && !counted.lacking {
		span.SessionsLacking++
	}
	if !counted.begun || facts.used != counted.used {
		j.pending.session = &sessionUse{Session: j.session, Used: facts.used}
	}
	j.progress.counted = facts
}

// followStatus takes what the record needs from a new status. The caller holds j.mu, and has not yet set the row.
func (j *Journal) followStatus(status server.Status) {
	p := &j.progress
	if status.State != server.Idle && status.State != server.Stopped {
		p.facts.started = true
	}
	if status.State == server.Starting || status.State == server.Idle {
		p.wasReady = false
	}
	if status.StandIn && !j.row.Listed {
		p.facts.lacking = true
	}
	j.countSession()
	if status.State != server.Ready || j.row.State == server.Ready {
		return
	}
	j.setStartOutcome(startSucceeded)
	j.pending.measurePID = status.PID
	if p.facts.begun && !p.everReady && j.row.Listed && !j.row.StandIn {
		j.pending.span().BootHidden += min(time.Since(j.row.ListedAt), status.ReadyIn)
	}
	p.everReady = true
	p.wasReady = true
}

// RecordCall records a finished call of a tool. It is on the relay's path, so it only adds to some counters.
func (j *Journal) RecordCall(call Call) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		return
	}
	if j.pending.usage == nil {
		j.flusher.schedule(eventually)
	}
	j.pending.span().AddCall(call)
	j.noteUse()
	if call.Took >= firstLook {
		j.endSlowCall(call)
	}
}

// RecordTools records the definitions of all the server's tools, as it has just listed them.
// The journal reads them later, so the caller must not change them.
func (j *Journal) RecordTools(tools []jsonrpc.Value) {
	j.update(func() { j.pending.lists = lastOf(append(j.pending.lists, tools), maxPendingLists) })
}

// MeasureMemory has the journal record what measure returns for the server's process, after each start.
func (j *Journal) MeasureMemory(measure func(pid int) int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.measureMemory = measure
}

// writeUsage completes the pending span with what takes time to find out, and stores it.
func (j *Journal) writeUsage(p *pending) error {
	j.mu.Lock()
	row := j.row
	measure := j.measureMemory
	j.mu.Unlock()

	var err error
	for _, tools := range p.lists {
		err = errors.Join(err, j.writeList(p, row, tools))
	}
	if p.measurePID != 0 && measure != nil {
		p.span().MemoryBytes = measure(p.measurePID)
	}
	if p.usage == nil {
		return err
	}
	span := *p.usage
	span.Time = time.Now()
	span.Server = j.server.Name
	span.Entry = j.entry()
	span.RenameTools(j.field)
	return errors.Join(err, usage.Append(j.home, span))
}

func (j *Journal) writeList(p *pending, row Row, tools []jsonrpc.Value) error {
	client := j.field(row.Client)
	change, err := usage.StoreList(j.home, j.server, client, usage.ListOf(tools, j.field))
	if err != nil || change == nil {
		return err
	}
	span := p.span()
	span.Changes = append(span.Changes, *change)
	notice := Notice{
		Version: formatVersion, Time: change.Time, Server: j.server.Name,
		Text: "has different tools: " + change.String(), Client: client, Origin: row.Origin,
	}
	return changesFile.append(j.home, jsonLine(notice))
}
