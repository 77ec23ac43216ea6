package journal

import (
	"bytes"
	"strings"

	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	tailLines = 5
	tailWidth = 240
)

// A tail is a ring of the last lines that could explain a failure, not yet redacted.
type tail struct {
	lines  [tailLines][]byte
	oldest int
}

func (t *tail) add(line []byte) {
	if tells(line) {
		t.lines[t.oldest] = append(t.lines[t.oldest][:0], line...)
		t.oldest = (t.oldest + 1) % tailLines
	}
}

// tells leaves out the stack of a crash in Node or Java, which would push out the error itself.
func tells(line []byte) bool {
	for i, c := range line {
		switch c {
		case ' ', '\t', '{', '}', '[', ']', '^', '~', ',':
		default:
			return i == 0 || !bytes.HasPrefix(line[i:], []byte("at "))
		}
	}
	return false
}

// Tail returns the last lines of both streams, redacted, as one line.
func (j *Journal) Tail() string {
	var lines []string
	j.mu.Lock()
	for i := range tailLines {
		if line := j.tail.lines[(j.tail.oldest+i)%tailLines]; line != nil {
			lines = append(lines, string(line))
		}
	}
	j.mu.Unlock()
	for i, line := range lines {
		lines[i] = text.Clip(strings.TrimSpace(j.secrets.Line(line)), tailWidth)
	}
	return strings.Join(lines, " | ")
}

// SetTail takes over another journal's [Journal.Tail], for a server whose output went there.
func (j *Journal) SetTail(lines string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.tail = tail{}
	for line := range strings.SplitSeq(lines, " | ") {
		j.tail.add([]byte(line))
	}
}

// ResetTail forgets the last lines, as a new life of the server begins.
func (j *Journal) ResetTail() { j.SetTail("") }
