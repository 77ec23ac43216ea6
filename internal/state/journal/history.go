package journal

import (
	"encoding/json"
	"math"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	historyFolder = "history"
	maxStarts     = 20
)

type historyFile struct {
	Version  int       `json:"version"`
	StartsMS []float64 `json:"starts_ms"`
}

// RecordStart adds how long the server took to become ready to its history.
func (j *Journal) RecordStart(took time.Duration) {
	j.update(func() { j.pending.starts = append(j.pending.starts, took) })
}

// Starts returns the server's latest start times, oldest first, from this session and others.
func (j *Journal) Starts() []time.Duration {
	// Between the two reads no start may move from memory to the disk.
	j.recording.Lock()
	defer j.recording.Unlock()
	starts := Starts(j.desk.home, j.entry())
	j.mu.Lock()
	defer j.mu.Unlock()
	return latest(append(starts, j.pending.starts...))
}

// Starts returns the stored start times of the server whose ID is entry.
func Starts(h state.Dir, entry string) []time.Duration {
	stored, ok := readJSON[historyFile](h.Path(historyFolder, entry+".json"))
	if !ok || stored.Version != formatVersion {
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

func appendStarts(h state.Dir, entry string, starts []time.Duration) error {
	if len(starts) == 0 {
		return nil
	}
	return locked(h, historyFolder, func(string) error {
		stored := historyFile{Version: formatVersion}
		for _, took := range latest(append(Starts(h, entry), starts...)) {
			stored.StartsMS = append(stored.StartsMS, text.Millis(took))
		}
		data, err := json.Marshal(stored)
		if err != nil {
			return err
		}
		return retry(func() error { return h.Write(historyFolder, entry+".json", data) })
	})
}

func latest(starts []time.Duration) []time.Duration { return starts[max(len(starts)-maxStarts, 0):] }
