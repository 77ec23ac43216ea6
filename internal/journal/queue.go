package journal

import (
	"bytes"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Where a line came from, as the log names it.
const (
	fromStderr  = "stderr"
	fromStdout  = "stdout"
	fromPreheat = "preheat"
)

const (
	maxLine = 32 << 10
	// maxSecret is how far past the cut a long line is redacted, so that no half of a secret stays.
	maxSecret = 16 << 10
	// maxQueued bounds the memory of lines that wait for a slow disk or reader.
	maxQueued = 1 << 20
	entrySize = 64
)

// An entry is one line. It is redacted on its way out, off the caller's goroutine.
type entry struct {
	at           time.Time
	source, text string
}

func newEntry(source string, line []byte, secrets *secret.Set) entry {
	line = bytes.TrimRight(line, "\r\n")
	if len(line) <= maxLine+maxSecret {
		return entry{time.Now(), source, string(line)}
	}
	head := secrets.Redact(string(line[:maxLine+maxSecret]))
	return entry{time.Now(), source, text.Clip(head, max(len(head)-maxSecret, 0))}
}

// A queue holds the newest lines up to [maxQueued]: the last words before a crash matter most.
type queue struct {
	entries []entry
	size    int
	dropped int
}

func (q *queue) push(e entry) {
	q.entries = append(q.entries, e)
	for q.size += entrySize + len(e.text); q.size > maxQueued; q.dropped++ {
		q.size -= entrySize + len(q.entries[0].text)
		q.entries[0] = entry{}
		q.entries = q.entries[1:]
	}
}

// take empties the queue. If lines were dropped, the first entry says so.
func (q *queue) take() []entry {
	entries := q.entries
	if q.dropped > 0 {
		gap := fmt.Sprintf("[%s dropped: they came faster than they could be written]", text.Count(q.dropped, "line"))
		entries = append([]entry{{entries[0].at, fromPreheat, gap}}, entries...)
	}
	*q = queue{}
	return entries
}

// A relay passes lines on to a writer that may block for ever, as a pipe that nobody reads does.
type relay struct {
	to      io.Writer
	secrets *secret.Set

	mu    sync.Mutex
	queue queue
	idle  chan struct{} // closed when the writing goroutine ends; nil while there is none
}

func (r *relay) pass(e entry) {
	if r.to == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue.push(e)
	if r.idle == nil {
		r.idle = make(chan struct{})
		go r.write()
	}
}

func (r *relay) write() {
	var lines []byte
	for entries := r.next(); entries != nil; entries = r.next() {
		lines = lines[:0]
		for _, e := range entries {
			lines = append(append(lines, r.secrets.Redact(e.text)...), '\n')
		}
		_, _ = r.to.Write(lines) // a client that has closed our stderr does not want it
	}
}

// next returns the lines to write, or nil to end the writing goroutine.
func (r *relay) next() []entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries := r.queue.take()
	if entries == nil {
		close(r.idle)
		r.idle = nil
	}
	return entries
}

// drain waits until all is written, for at most limit.
func (r *relay) drain(limit time.Duration) {
	r.mu.Lock()
	idle := r.idle
	r.mu.Unlock()
	if idle != nil {
		await(idle, limit)
	}
}
