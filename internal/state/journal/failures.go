package journal

import (
	"slices"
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

// Incident records a failure for `preheat status`, and runs the server's --on-failure command.
// What is published next tells how the incident ended.
func (j *Journal) Incident(status server.Status) {
	j.update(func() {
		failure := j.newFailure(status)
		j.raiseAlarm(*failure)
		if j.incident != nil && j.incident.Recovered.IsZero() && j.incident.Cause == lateCause {
			// The server that was late has now failed, which is one incident and not two.
			failure.Time = j.incident.Time
			failure.GivenUp = time.Now()
		}
		j.setIncident(failure)
		if j.progress.wasReady {
			j.progress.wasReady = false
			j.pending.span().Crashes++
		}
	})
}

// followIncident keeps the record of an incident up to date. It also opens one, without an alarm, for
// a server that is merely late, since the session went without its tools. The caller holds j.mu.
func (j *Journal) followIncident(status server.Status) {
	failure := j.incident
	switch {
	case failure == nil && status.StandIn && (status.State == server.Starting || status.State == server.Stuck):
		status.Cause = lateCause
		failure = j.newFailure(status)
	case failure == nil:
		return
	case status.State == server.Ready && failure.Recovered.IsZero():
		failure.Recovered = time.Now()
	case failure.endsIn(status.State):
		failure.State = status.State
		failure.Cause = j.field(status.Cause)
		failure.Recovered = time.Time{}
		failure.GivenUp = time.Now()
	default:
		return
	}
	failure.Restarts = status.Restarts
	j.setIncident(failure)
}

// endsIn reports whether a server that reaches a state has been given up over this very failure.
func (f *Failure) endsIn(reached server.State) bool {
	givenUp := reached == server.Failed || reached == server.NeedsLogin
	stillOpen := f.Recovered.IsZero() || time.Since(f.Recovered) < relapse
	return givenUp && stillOpen && reached != f.State && f.Cause != lateCause
}

func (j *Journal) newFailure(status server.Status) *Failure {
	return &Failure{
		Version: formatVersion, Time: time.Now(), Session: j.session, Server: j.server.Name,
		State: status.State, Cause: j.field(status.Cause), Client: j.field(status.Client),
		Folder: j.server.Dir, Restarts: status.Restarts, Origin: j.row.Origin,
	}
}

func (j *Journal) setIncident(failure *Failure) {
	j.incident = failure
	j.pending.failures = append(j.pending.failures, *failure)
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
		if !seen[id] && failure.Version == formatVersion && failure.latest().After(since) {
			failures = append(failures, failure)
		}
		seen[id] = true
	}
	slices.SortStableFunc(failures, func(a, b Failure) int { return b.Time.Compare(a.Time) })
	return failures, nil
}

// latest returns the time of the last bad news in an incident.
func (f *Failure) latest() time.Time {
	if f.GivenUp.IsZero() {
		return f.Time
	}
	return f.GivenUp
}
