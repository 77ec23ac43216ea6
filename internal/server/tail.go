package server

import (
	"bytes"
	"slices"
)

// tailLines is how many lines a [Tail] keeps.
const tailLines = 6

// A Tail keeps the last lines of a server's output that could explain a failure. It leaves out
// blank lines, repeats and stack frames, and holds on to the last line that names an error.
// The zero Tail is empty. It is not safe for concurrent use.
type Tail struct {
	lines []tailLine // oldest first
}

type tailLine struct {
	text       []byte
	namesError bool
}

// Add takes a copy of a line. Once the tail is full it allocates nothing, since a server may flood it.
func (t *Tail) Add(line []byte) {
	if !isInformative(line) || len(t.lines) > 0 && bytes.Equal(line, t.lines[len(t.lines)-1].text) {
		return
	}
	added := tailLine{namesError: namesError(line)}
	if len(t.lines) == tailLines {
		dropped := 0
		if !added.namesError && t.onlyOldestNamesError() {
			dropped = 1
		}
		added.text = t.lines[dropped].text[:0]
		t.lines = slices.Delete(t.lines, dropped, dropped+1)
	}
	added.text = append(added.text, line...)
	t.lines = append(t.lines, added)
}

// Lines returns the lines as they came, oldest first. They are not masked.
func (t *Tail) Lines() []string {
	lines := make([]string, len(t.lines))
	for i, line := range t.lines {
		lines[i] = string(line.text)
	}
	return lines
}

func (t *Tail) onlyOldestNamesError() bool {
	return t.lines[0].namesError && !slices.ContainsFunc(t.lines[1:], func(line tailLine) bool { return line.namesError })
}

// isInformative reports whether a line is more than punctuation or a stack frame of Node or Java.
func isInformative(line []byte) bool {
	rest := bytes.TrimLeft(line, " \t\r{}[]^~,")
	isFrame := len(rest) < len(line) && bytes.HasPrefix(rest, []byte("at "))
	return len(rest) > 0 && !isFrame
}

func namesError(line []byte) bool {
	for _, sign := range [...]string{"Error:", "Error [", "error:", "Exception:", "ENOTEMPTY", "panic:"} {
		if bytes.Contains(line, []byte(sign)) {
			return true
		}
	}
	return false
}
