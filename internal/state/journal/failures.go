package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	failuresName    = "failures.jsonl"
	maxFailuresSize = 256 << 10

	stoodIn = "was not ready when the client listed its tools"
	// relapse is how soon a server must fail for good for its recovery not to count.
	relapse = time.Minute
)

// A Failure is one incident, as it is stored and as an --on-failure command reads it.
type Failure struct {
	Version  int          `json:"version"`
	Time     time.Time    `json:"time"`
	Server   string       `json:"server"`
	State    server.State `json:"state"`
	Cause    string       `json:"cause"`
	Client   string       `json:"client"`
	Folder   string       `json:"folder"`
	Restarts int          `json:"restarts"`
	Session  string       `json:"session"`
	// Recovered is when the server was ready again. It is zero if that did not happen.
	Recovered time.Time `json:"recovered,omitzero"`
	Origin
}

// Incident records a failure for `preheat status`, and runs the server's --on-failure command.
// What is published next tells how the incident ended.
func (j *Journal) Incident(status server.Status) {
	j.update(func() {
		failure := j.failure(status)
		if j.server.OnFailure != "" {
			j.raise(*failure)
		}
		if j.incident != nil && j.incident.Recovered.IsZero() && j.incident.Cause == stoodIn {
			failure.Time = j.incident.Time // the same spell without tools, now with a cause
		}
		j.record(failure)
	})
}

// follow keeps the record of an incident up to date. It also opens one, without an alarm, for a
// server that is merely late: the session went without its tools all the same. The caller holds j.mu.
func (j *Journal) follow(status server.Status) {
	f, givenUp := j.incident, status.State == server.Failed || status.State == server.NeedsLogin
	switch {
	case f == nil && status.StandIn && (status.State == server.Starting || status.State == server.Stuck):
		status.Cause = stoodIn
		f = j.failure(status)
	case f == nil:
		return
	case status.State == server.Ready && f.Recovered.IsZero():
		f.Recovered = time.Now()
	case givenUp && status.State != f.State && f.Cause != stoodIn && (f.Recovered.IsZero() || time.Since(f.Recovered) < relapse):
		f.State, f.Cause, f.Recovered = status.State, j.field(status.Cause), time.Time{}
	default:
		return
	}
	f.Restarts = status.Restarts
	j.record(f)
}

func (j *Journal) failure(status server.Status) *Failure {
	return &Failure{
		Version: formatVersion, Time: time.Now(), Session: j.row.Session, Server: j.server.Name,
		State: status.State, Cause: j.field(status.Cause), Client: j.field(status.Client),
		Folder: j.server.Dir, Restarts: status.Restarts, Origin: origin(),
	}
}

func (j *Journal) record(f *Failure) {
	j.incident, j.pending.failures = f, append(j.pending.failures, *f)
}

func (f Failure) line() []byte {
	data, _ := json.Marshal(f) // strings, numbers and the present time always encode
	return append(data, '\n')
}

func appendFailures(h state.Dir, failures []Failure) error {
	for _, failure := range failures {
		if err := appendBounded(h, logsFolder, failuresName, maxFailuresSize, nil, failure.line()); err != nil {
			return err
		}
	}
	return nil
}

// Failures returns the incidents in h since a time, newest first.
func Failures(h state.Dir, since time.Time) ([]Failure, error) {
	var failures []Failure
	for _, suffix := range []string{olderSuffix, ""} {
		data, err := os.ReadFile(h.Path(logsFolder, failuresName+suffix))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for line := range bytes.Lines(data) {
			// A full disk can cut a line short, and the next is then written onto its end.
			line = line[max(bytes.LastIndex(line, []byte(`{"version":`)), 0):]
			var f Failure
			if json.Unmarshal(line, &f) == nil && f.Version == formatVersion && f.Time.After(since) {
				failures = append(failures, f)
			}
		}
	}
	// Of the records of one incident, the last counts.
	slices.Reverse(failures)
	type incident struct {
		session string
		time    int64
	}
	seen := map[incident]bool{}
	failures = slices.DeleteFunc(failures, func(f Failure) (superseded bool) {
		id := incident{f.Session, f.Time.UnixNano()}
		superseded, seen[id] = seen[id], true
		return superseded
	})
	slices.SortStableFunc(failures, func(a, b Failure) int { return b.Time.Compare(a.Time) })
	return failures, nil
}
