package journal

import (
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	tailWidth     = 240
	tailSeparator = " | "
)

// Tail returns the last lines of both streams, masked, as one line.
func (j *Journal) Tail() string {
	j.mu.Lock()
	lines := j.tail.Lines()
	j.mu.Unlock()
	for i, line := range lines {
		lines[i] = text.Clip(strings.TrimSpace(j.secrets.Line(line)), tailWidth)
	}
	return strings.Join(lines, tailSeparator)
}

// SetTail takes over another journal's [Journal.Tail], for a server whose output went there.
func (j *Journal) SetTail(lines string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.tail = server.Tail{}
	for line := range strings.SplitSeq(lines, tailSeparator) {
		j.tail.Add([]byte(line))
	}
}

// ResetTail forgets the last lines, as a new process of the server starts.
func (j *Journal) ResetTail() { j.SetTail("") }
