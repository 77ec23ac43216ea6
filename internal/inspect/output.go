package inspect

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"github.com/preheat-mcp/preheat/internal/server"
)

// An output keeps what a server prints besides messages. Noise is such text on stdout.
type output struct {
	mu           sync.Mutex
	stderr       server.Tail
	noise        server.Tail
	firstNoise   string
	noiseLines   int
	endedInBrace bool // the last line of noise was the end of indented JSON, which a tail leaves out
}

func (o *output) Stderr(line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.stderr.Add(line)
}

func (o *output) Noise(line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.noiseLines == 0 {
		o.firstNoise = string(line)
	}
	o.noiseLines++
	o.noise.Add(line)
	o.endedInBrace = string(bytes.TrimSpace(line)) == "}"
}

// LastOutput returns the last lines that the server printed, each behind the name of its stream.
func (t *Trial) LastOutput() []string {
	t.output.mu.Lock()
	defer t.output.mu.Unlock()
	var lines []string
	for _, line := range t.output.noise.Lines() {
		lines = append(lines, "stdout: "+strings.TrimSpace(t.Clean(line)))
	}
	for _, line := range t.output.stderr.Lines() {
		lines = append(lines, "stderr: "+strings.TrimSpace(t.Clean(line)))
	}
	return lines
}

// Noise is what a server printed on stdout besides messages.
type Noise struct {
	Lines int
	First string // empty if that line held nothing but terminal escapes
	// Misframed means that its end looks like a reply in the wrong form: indented JSON, a header, or JSON-RPC 1.0.
	Misframed bool
}

// Noise returns the server's noise so far.
func (t *Trial) Noise() Noise {
	t.output.mu.Lock()
	defer t.output.mu.Unlock()
	looksLikeReply := func(line string) bool {
		// The transport gives only a description of a broken message, since it may hold a result.
		return strings.HasPrefix(line, "Content-Length:") || strings.Contains(line, "look like a message")
	}
	return Noise{
		Lines:     t.output.noiseLines,
		First:     strings.TrimSpace(t.Clean(t.output.firstNoise)),
		Misframed: t.output.endedInBrace || slices.ContainsFunc(t.output.noise.Lines(), looksLikeReply),
	}
}
