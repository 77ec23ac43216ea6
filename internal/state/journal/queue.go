package journal

import (
	"fmt"
	"io"
	"slices"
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
	maxQueued = 2 << 20
	// A run holds maxRun bytes, or one longer line, and costs runOverhead besides.
	maxRun, runOverhead = 32 << 10, 64
)

// clip takes the ending off a line, and shortens one that is too long.
func clip(line []byte, secrets *secret.Set) []byte {
	if len(line) > maxLine+maxSecret {
		head := secrets.Redact(string(line[:maxLine+maxSecret]))
		return []byte(text.Clip(head, max(len(head)-maxSecret, 0)))
	}
	for len(line) > 0 && (line[len(line)-1] == '\n' || line[len(line)-1] == '\r') {
		line = line[:len(line)-1]
	}
	return line
}

// A run is lines from one source in one millisecond, so that a flood is stored, stamped and
// redacted in bulk. That happens on its way out, off the caller's goroutine.
type run struct {
	at     int64 // in Unix milliseconds
	source string
	lines  []byte // each with its newline
	count  int
}

// A queue holds the newest lines up to [maxQueued]: those just before a crash matter most.
type queue struct {
	runs    []run
	size    int
	dropped int
}

func (q *queue) push(at int64, source string, line []byte) {
	last := q.runFor(at, source, len(line)+1)
	last.lines = append(append(last.lines, line...), '\n')
	last.count++
	q.size += len(line) + 1
	for q.size > maxQueued {
		q.size -= runOverhead + len(q.runs[0].lines)
		q.dropped += q.runs[0].count
		q.runs[0] = run{}
		q.runs = q.runs[1:]
	}
}

// runFor returns the run to add so many bytes to. An event gets its own, as it may hold newlines.
func (q *queue) runFor(at int64, source string, size int) *run {
	if len(q.runs) > 0 {
		last := &q.runs[len(q.runs)-1]
		if last.at == at && last.source == source && source != fromPreheat && len(last.lines)+size <= maxRun {
			return last
		}
		size = max(size, min(2*len(last.lines), maxRun)) // a flood tends to go on
	}
	q.runs = append(q.runs, run{at: at, source: source, lines: make([]byte, 0, size)})
	q.size += runOverhead
	return &q.runs[len(q.runs)-1]
}

// take empties the queue. If lines were dropped, the first run says so.
func (q *queue) take() []run {
	runs := q.runs
	if q.dropped > 0 {
		gap := fmt.Appendf(nil, "[%s dropped: they came faster than they could be written]\n", text.Count(q.dropped, "line"))
		runs = slices.Insert(runs, 0, run{at: runs[0].at, source: fromPreheat, lines: gap})
	}
	*q = queue{}
	return runs
}

// A relay passes lines on to a writer that may block for ever, as a pipe that nobody reads does.
type relay struct {
	to      io.Writer
	secrets *secret.Set

	mu    sync.Mutex
	queue queue
	idle  chan struct{} // closed when the writing goroutine ends; nil while there is none
}

func (r *relay) pass(line []byte) {
	if r.to == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.queue.push(0, fromStderr, line)
	if r.idle == nil {
		r.idle = make(chan struct{})
		go r.write()
	}
}

func (r *relay) write() {
	for runs := r.next(); runs != nil; runs = r.next() {
		for _, run := range runs {
			// A client that has closed our stderr does not want it.
			_, _ = io.WriteString(r.to, r.secrets.Redact(string(run.lines)))
		}
	}
}

// next returns the lines to write, or nil to end the writing goroutine.
func (r *relay) next() []run {
	r.mu.Lock()
	defer r.mu.Unlock()
	runs := r.queue.take()
	if runs == nil {
		close(r.idle)
		r.idle = nil
	}
	return runs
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
