package journal

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"sync"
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

// history is what a launch needs to know of earlier sessions: how their starts went, and whether they used the server.
type history struct {
	*common
	writing sync.Mutex // held while start times move to the disk; taken before mu

	mu        sync.Mutex
	project   string
	lastStart startOutcome
	pending   pendingHistory
}

type pendingHistory struct {
	starts    []time.Duration
	lastStart startOutcome
	session   *sessionUse
}

func (h *history) addStart(took time.Duration) {
	h.update(&h.mu, func() { h.pending.starts = append(h.pending.starts, took) })
	h.setStartOutcome(startSucceeded)
}

func (h *history) setStartOutcome(outcome startOutcome) {
	h.update(&h.mu, func() {
		h.lastStart = outcome
		h.pending.lastStart = outcome
	})
}

func (h *history) write() error {
	h.writing.Lock()
	defer h.writing.Unlock()
	h.mu.Lock()
	pending := h.pending
	h.pending = pendingHistory{}
	h.mu.Unlock()
	return errors.Join(appendStarts(h.home, h.entry(), pending.starts), h.writeStartOutcome(pending.lastStart), h.writeSession(pending.session))
}

// LastStartFailed reports whether the entry's last start in its folder failed, in this session or,
// if this one has finished no start, in another. In that case it reads the disk.
func (h *history) LastStartFailed() bool {
	h.mu.Lock()
	outcome := h.lastStart
	h.mu.Unlock()
	if outcome != noStartYet {
		return outcome == startFailed
	}
	return state.Size(h.home.Path(historyFolder, h.failedStartName())) > 0
}

func (h *history) failedStartName() string { return server.Digest(h.entry(), h.server.Dir) + ".failed" }

func (h *history) writeStartOutcome(outcome startOutcome) error {
	if outcome == noStartYet {
		return nil
	}
	if outcome == startFailed {
		return state.WriteJSON(h.home, historyFolder, h.failedStartName(), failedStartFile{formatVersion, time.Now()})
	}
	err := os.Remove(h.home.Path(historyFolder, h.failedStartName()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Starts returns the server's latest start times, oldest first, from this session and others. It reads the disk.
func (h *history) Starts() []time.Duration {
	// Between the two reads no start may move from memory to the disk.
	h.writing.Lock()
	defer h.writing.Unlock()
	starts := Starts(h.home, h.entry())
	h.mu.Lock()
	defer h.mu.Unlock()
	return lastOf(append(starts, h.pending.starts...), maxStarts)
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
