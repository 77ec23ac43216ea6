package journal

import (
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	// lateCause is the cause of an incident in which nothing failed, but the server came too late.
	lateCause = "was not ready when the client listed its tools"
	// relapse is how soon a server must fail for good for its recovery not to count.
	relapse = time.Minute
)

var failuresFile = rotatingFile{name: "failures.jsonl", limit: 256 << 10}

// A Failure is one incident, as it is stored and as an --on-failure command reads it.
type Failure struct {
	Version  int          `json:"version"`
	Time     time.Time    `json:"time"`
	Server   string       `json:"server"`
	State    server.State `json:"state"`
	Cause    string       `json:"cause"`
	Tool     string       `json:"tool,omitempty"` // of a call that is [Overdue]
	Client   string       `json:"client"`
	Folder   string       `json:"folder"`
	Restarts int          `json:"restarts"`
	Session  string       `json:"session"`
	// Recovered is when the server was ready again, or answered the overdue call. It is zero if that did not happen.
	Recovered time.Time `json:"recovered,omitzero"`
	// GivenUp is when restarts were given up, if that was later than Time.
	GivenUp time.Time `json:"given_up,omitzero"`
	Origin
}

// incidents follows each failure of a server to its end.
type incidents struct {
	*common
	alarm alarm

	mu      sync.Mutex
	status  server.Status
	latest  *Failure            // apart from overdue calls
	overdue map[string]*Failure // those that are open, by tool
	pending []Failure
}

func (in *incidents) open(status server.Status) {
	in.update(&in.mu, func() {
		failure := in.newFailure(status)
		in.alarm.raise(*failure)
		if in.latest != nil && in.latest.Recovered.IsZero() && in.latest.Cause == lateCause {
			// The server that was late has now failed, which is one incident and not two.
			failure.Time = in.latest.Time
			failure.GivenUp = time.Now()
		}
		in.latest = failure
		in.pending = append(in.pending, *failure)
	})
}

// follow keeps the latest incident up to date. It also opens one, without an alarm, for a server
// that is merely late, since the session went without its tools.
func (in *incidents) follow(status server.Status) {
	in.update(&in.mu, func() {
		in.status = status
		switch {
		case in.latest == nil && status.StandIn && (status.State == server.Starting || status.State == server.Stuck):
			status.Cause = lateCause
			in.latest = in.newFailure(status)
		case in.latest == nil:
			return
		case status.State == server.Ready && in.latest.Recovered.IsZero():
			in.latest.Recovered = time.Now()
		case in.latest.endsIn(status.State):
			in.latest.State = status.State
			in.latest.Cause = in.field(status.Cause)
			in.latest.Recovered = time.Time{}
			in.latest.GivenUp = time.Now()
		default:
			return
		}
		in.latest.Restarts = status.Restarts
		in.pending = append(in.pending, *in.latest)
	})
}

func (in *incidents) openOverdue(tool, cause string) {
	in.update(&in.mu, func() {
		failure := in.newFailure(server.Status{State: Overdue, Cause: cause, Client: in.status.Client, Restarts: in.status.Restarts})
		failure.Tool = in.field(tool)
		in.alarm.raise(*failure)
		if in.overdue == nil {
			in.overdue = map[string]*Failure{}
		}
		in.overdue[tool] = failure
		in.pending = append(in.pending, *failure)
	})
}

// endOverdue closes the incident of a call that has ended, if there is one. It has a recovery only if the server answered.
func (in *incidents) endOverdue(call Call, sent time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	failure := in.overdue[call.Tool]
	// A call that was sent just before the incident, or since, is not the one that was overdue.
	if failure == nil || failure.Time.Sub(sent) < minOverdue-firstLook {
		return
	}
	delete(in.overdue, call.Tool)
	if call.Outcome == Succeeded || call.Outcome == Errored {
		failure.Recovered = time.Now()
		in.pending = append(in.pending, *failure)
		in.flusher.schedule(soon)
	}
}

func (in *incidents) write() error {
	in.mu.Lock()
	failures := in.pending
	in.pending = nil
	in.mu.Unlock()
	return appendValues(in.home, failuresFile, failures)
}

// endsIn reports whether a server that reaches a state has been given up over this very failure.
func (f *Failure) endsIn(reached server.State) bool {
	givenUp := reached == server.Failed || reached == server.NeedsLogin
	stillOpen := f.Recovered.IsZero() || time.Since(f.Recovered) < relapse
	return givenUp && stillOpen && reached != f.State && f.Cause != lateCause
}

func (in *incidents) newFailure(status server.Status) *Failure {
	return &Failure{
		Version: formatVersion, Time: time.Now(), Session: in.session, Server: in.server.Name,
		State: status.State, Cause: in.field(status.Cause), Client: in.field(status.Client),
		Folder: in.server.Dir, Restarts: status.Restarts, Origin: in.origin(),
	}
}

// Failures returns the incidents in a state folder that began or were given up since a time, newest first.
func Failures(home state.Dir, since time.Time) ([]Failure, error) {
	stored, err := readValues[Failure](home, failuresFile, since)
	if err != nil {
		return nil, err
	}
	// An incident is stored again whenever it changes, and its last line counts.
	type incident struct {
		session, tool string
		time          int64
	}
	seen := map[incident]bool{}
	var failures []Failure
	for _, failure := range slices.Backward(stored) {
		id := incident{failure.Session, failure.Tool, failure.Time.UnixNano()}
		if !seen[id] && failure.Version == formatVersion && failure.lastNews().After(since) {
			failures = append(failures, failure)
		}
		seen[id] = true
	}
	slices.SortStableFunc(failures, func(a, b Failure) int { return b.Time.Compare(a.Time) })
	return failures, nil
}

// lastNews returns the time of the last bad news in an incident.
func (f *Failure) lastNews() time.Time {
	if f.GivenUp.IsZero() {
		return f.Time
	}
	return f.GivenUp
}
