package inspect

import (
	"slices"
	"strings"
	"sync"
)

// keptLines is how much of each stream is kept as evidence.
const keptLines = 6

// An output keeps what a server prints besides messages.
type output struct {
	mu         sync.Mutex
	stderr     []string // the last lines
	noise      []string // the last lines
	firstNoise string
	noiseLines int
}

func (o *output) Stderr(line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stderr = keepLast(o.stderr, string(line))
}

func (o *output) Noise(line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.noiseLines++; o.noiseLines == 1 {
		o.firstNoise = string(line)
	}
	o.noise = keepLast(o.noise, string(line))
}

// keepLast adds a line and drops the oldest, unless that one names the error which a stack trace would push out.
func keepLast(lines []string, line string) []string {
	if strings.TrimSpace(line) == "" || len(lines) > 0 && line == lines[len(lines)-1] {
		return lines
	}
	if lines = append(lines, line); len(lines) <= keptLines {
		return lines
	}
	if namesError(lines[0]) && !slices.ContainsFunc(lines[1:], namesError) {
		return slices.Delete(lines, 1, 2)
	}
	return slices.Delete(lines, 0, 1)
}

func namesError(line string) bool {
	for _, sign := range []string{"Error:", "Error [", "error:", "Exception:", "ENOTEMPTY", "panic:"} {
		if strings.Contains(line, sign) {
			return true
		}
	}
	return false
}

// LastWords returns the last lines that the server printed, each behind the name of its stream.
func (t *Trial) LastWords() (lines []string) {
	o := &t.output
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, line := range o.noise {
		lines = append(lines, "stdout: "+strings.TrimSpace(t.Clean(line)))
	}
	for _, line := range o.stderr {
		lines = append(lines, "stderr: "+strings.TrimSpace(t.Clean(line)))
	}
	return lines
}

// Noise returns how many lines on stdout were not messages, and the first of them,
// which is empty if it held nothing but terminal escapes.
func (t *Trial) Noise() (lines int, first string) {
	o := &t.output
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.noiseLines, strings.TrimSpace(t.Clean(o.firstNoise))
}
