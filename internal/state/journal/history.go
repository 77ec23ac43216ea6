package journal

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

// The history folder has the small files that a launch reads. The full record is in package usage.
const (
	historyFolder = "history"
	maxStarts     = 20
)

type startsFile struct {
	Version  int       `json:"version"`
	StartsMS []float64 `json:"starts_ms"`
}

// A failedStartFile exists while an entry's last start in a folder has failed.
type failedStartFile struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
}

// A startOutcome is how the last start in this session ended.
type startOutcome int

const (
	noStartYet startOutcome = iota
	startSucceeded
	startFailed
)

// RecordStart records how long the server took to become ready.
func (j *Journal) RecordStart(took time.Duration) {
	j.update(func() {
		j.pending.starts = append(j.pending.starts, took)
		j.pending.span().Starts.Add(took)
		j.setStartOutcome(startSucceeded)
	})
}

// RecordFailedStart records a start that did not get the server ready.
func (j *Journal) RecordFailedStart() {
	j.update(func() {
		j.pending.span().FailedStarts++
		j.progress.wasReady = false
		j.setStartOutcome(startFailed)
	})
}

func (j *Journal) setStartOutcome(outcome startOutcome) {
	j.progress.lastStart = outcome
	j.pending.lastStart = outcome
}

// LastStartFailed reports whether the entry's last start in its folder failed, in this session or,
// if this one has finished no start, in another. In that case it reads the disk.
func (j *Journal) LastStartFailed() bool {
	j.mu.Lock()
	outcome := j.progress.lastStart
	j.mu.Unlock()
	if outcome != noStartYet {
		return outcome == startFailed
	}
	return state.Size(j.home.Path(historyFolder, j.failedStartName())) > 0
}

func (j *Journal) failedStartName() string { return server.Digest(j.entry(), j.server.Dir) + ".failed" }

func (j *Journal) writeStartOutcome(outcome startOutcome) error {
	if outcome == noStartYet {
		return nil
	}
	if outcome == startFailed {
		return state.WriteJSON(j.home, historyFolder, j.failedStartName(), failedStartFile{formatVersion, time.Now()})
	}
	err := os.Remove(j.home.Path(historyFolder, j.failedStartName()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Starts returns the server's latest start times, oldest first, from this session and others. It reads the disk.
func (j *Journal) Starts() []time.Duration {
	// Between the two reads no start may move from memory to the disk.
	j.movingStarts.Lock()
	defer j.movingStarts.Unlock()
	starts := Starts(j.home, j.entry())
	j.mu.Lock()
	defer j.mu.Unlock()
	return lastOf(append(starts, j.pending.starts...), maxStarts)
}

// Starts returns the latest stored start times of the server whose ID is entry.
func Starts(home state.Dir, entry string) []time.Duration {
	stored := state.ReadJSON[startsFile](home.Path(historyFolder, entry+".json"))
	if stored.Version != formatVersion {
		return nil
	}
	var starts []time.Duration
	for _, ms := range stored.StartsMS {
		if ms >= 0 && ms < text.Millis(24*time.Hour) {
			starts = append(starts, time.Duration(math.Round(ms*1000))*time.Microsecond)
		}
	}
	return starts
}

func appendStarts(home state.Dir, entry string, starts []time.Duration) error {
	if len(starts) == 0 {
		return nil
	}
	return home.Change(historyFolder, func(string) error {
		stored := startsFile{Version: formatVersion}
		for _, took := range lastOf(append(Starts(home, entry), starts...), maxStarts) {
			stored.StartsMS = append(stored.StartsMS, text.Millis(took))
		}
		return state.WriteJSON(home, historyFolder, entry+".json", stored)
	})
}

func lastOf[T any](items []T, most int) []T { return items[max(len(items)-most, 0):] }
