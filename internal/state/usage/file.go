package usage

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	folder        = "usage"
	recordSuffix  = ".jsonl"
	formatVersion = 1

	// A record is compacted whenever it grows past a multiple of compactEvery, to at most maxCompacted.
	compactEvery = 256 << 10
	maxCompacted = 2 << 20

	day = 24 * time.Hour
	// Kept is how long the record goes back.
	Kept = 90 * day
)

var errAppendedMeanwhile = errors.New("another process has added to the record")

func recordName(name string) string { return server.Digest(name) + recordSuffix }

// Append adds a span to its server's record, which every session of a server with that name shares.
func Append(home state.Dir, span Span) error {
	span.Version = formatVersion
	line := span.line()
	return home.Change(folder, func(dir string) error {
		path := filepath.Join(dir, recordName(span.Server))
		before := state.Size(path)
		err := state.Append(path, line)
		if err != nil || before/compactEvery == state.Size(path)/compactEvery {
			return err
		}
		return compact(path)
	})
}

func (s *Span) line() []byte {
	data, _ := json.Marshal(s) // strings, numbers and times of this era always encode
	return append(data, '\n')
}

// compact merges the spans of a record, and drops the oldest of them if it is still too large.
func compact(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var lines [][]byte
	room := maxCompacted
	for _, span := range slices.Backward(mergeByPeriod(decode(data), time.Now())) {
		line := span.line()
		room -= len(line)
		if room < 0 {
			break
		}
		lines = append(lines, line)
	}
	slices.Reverse(lines)
	// If this process was suspended, others have stopped waiting for its lock and have written on.
	err = state.Replace(path, slices.Concat(lines...), 0o600, func(*os.File) error {
		if state.Size(path) != int64(len(data)) {
			return errAppendedMeanwhile
		}
		return nil
	})
	if errors.Is(err, errAppendedMeanwhile) {
		return nil
	}
	return err
}

// mergeByPeriod leaves one span for each entry and period, in the order of their ends.
func mergeByPeriod(spans []Span, now time.Time) []*Span {
	type period struct {
		entry string
		begin int64
	}
	var merged []*Span
	byPeriod := map[period]*Span{}
	for _, span := range spans {
		age := now.Sub(span.Time)
		if age > Kept {
			continue
		}
		key := period{span.Entry, span.Time.Truncate(periodAt(age)).Unix()}
		if byPeriod[key] == nil {
			byPeriod[key] = new(Span)
			merged = append(merged, byPeriod[key])
		}
		byPeriod[key].Merge(span)
	}
	slices.SortStableFunc(merged, func(a, b *Span) int { return a.Time.Compare(b.Time) })
	return merged
}

// periodAt returns how finely the record tells times apart at an age.
func periodAt(age time.Duration) time.Duration {
	switch {
	case age < time.Hour:
		return time.Minute
	case age < 2*day:
		return time.Hour
	case age < 31*day:
		return day
	}
	return 7 * day
}

func decode(data []byte) []Span {
	return slices.DeleteFunc(state.DecodeLines[Span](data), func(s Span) bool { return s.Version != formatVersion })
}

// sum adds up the spans in a record for which include reports true. Its Server is empty if there are none.
func sum(path string, include func(Span) bool) (Span, error) {
	var total Span
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return total, err
	}
	for _, span := range decode(data) {
		if include(span) {
			total.Merge(span)
		}
	}
	return total, nil
}

// OfEntry returns all that is on record of one entry. A record that cannot be read counts as empty.
func OfEntry(home state.Dir, s server.Spec) Span {
	entry := s.ID()
	total, _ := sum(home.Path(folder, recordName(s.Name)), func(span Span) bool { return span.Entry == entry })
	return total
}

// Read returns one span for each server's name, with all that ended after since. They are sorted by name.
// If name is not empty, it reads only the record of that name.
func Read(home state.Dir, name string, since time.Time) ([]Span, error) {
	files, err := os.ReadDir(home.Path(folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var totals []Span
	for _, file := range files {
		if !strings.HasSuffix(file.Name(), recordSuffix) || name != "" && file.Name() != recordName(name) {
			continue
		}
		total, err := sum(home.Path(folder, file.Name()), func(span Span) bool { return span.Time.After(since) })
		if err != nil {
			return nil, err
		}
		if total.Server != "" {
			totals = append(totals, total)
		}
	}
	slices.SortFunc(totals, func(a, b Span) int { return strings.Compare(a.Server, b.Server) })
	return totals, nil
}
