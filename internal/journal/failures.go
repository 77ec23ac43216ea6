package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/health"
	"github.com/preheat-mcp/preheat/internal/home"
)

const (
	failuresName    = "failures.jsonl"
	maxFailuresSize = 256 << 10
)

// A Failure is one incident, as it is stored and as an --on-failure command reads it.
type Failure struct {
	Version  int          `json:"version"`
	Time     time.Time    `json:"time"`
	Server   string       `json:"server"`
	State    health.State `json:"state"`
	Cause    string       `json:"cause"`
	Client   string       `json:"client"`
	Folder   string       `json:"folder"`
	Restarts int          `json:"restarts"`
	Session  string       `json:"session"`
	Origin
}

func (f Failure) line() []byte {
	data, _ := json.Marshal(f) // strings, numbers and the present time always encode
	return append(data, '\n')
}

func appendFailures(h home.Dir, failures []Failure) error {
	for _, failure := range failures {
		if err := appendBounded(h, logsFolder, failuresName, maxFailuresSize, nil, failure.line()); err != nil {
			return err
		}
	}
	return nil
}

// Failures returns the incidents in h since a time, newest first.
func Failures(h home.Dir, since time.Time) ([]Failure, error) {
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
	slices.Reverse(failures)
	slices.SortStableFunc(failures, func(a, b Failure) int { return b.Time.Compare(a.Time) })
	return failures, nil
}
