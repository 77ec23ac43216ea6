package jsonrpc

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"
)

const (
	// highWater is how much may wait to be written before [Writer.Drain] holds a sender back.
	highWater = 1 << 20
	// fullChunk bounds a buffer of gathered messages, so that a long queue is never copied to grow.
	fullChunk = 256 << 10
)

// A Writer is the [Sink] that puts messages on a stream, one a line. Messages gather until a flush.
// After a write has failed they are dropped; see [Writer.OnError].
type Writer struct {
	w          io.Writer
	flushWaits bool             // Flush waits for the peer
	tryWrite   func([]byte) int // writes what fits without waiting; nil if w cannot
	blocked    atomic.Bool

	mu      sync.Mutex
	wrote   sync.Cond
	chunks  []chunk // in order; tail comes after them
	tail    []byte
	spare   []byte // a written buffer, which becomes the next tail
	queued  int    // bytes in chunks, and in the one being written
	writing bool
	err     error
	onError func(err error, unsent []Message)
}

// A chunk is gathered messages, or one large body that still lies in the block it was read into.
type chunk struct {
	data  []byte
	block *block
}

// NewWriter returns a writer whose Flush waits for the peer, which slows a fast sender down.
func NewWriter(w io.Writer) *Writer {
	writer := &Writer{w: w, flushWaits: true}
	writer.wrote.L = &writer.mu
	return writer
}

// NewOutbox returns a writer whose Flush never waits, for a peer that must not hold up others.
// If w is a file, it must be in non-blocking mode, as the ends of an os.Pipe are.
func NewOutbox(w io.Writer) *Writer {
	writer := &Writer{w: w, tryWrite: nonblocking(w)}
	writer.wrote.L = &writer.mu
	return writer
}

// OnError has report called once, on a goroutine of its own, when a write fails. It is given the
// messages that were queued then and of which the peer got nothing. Call it before the first Flush.
func (w *Writer) OnError(report func(err error, unsent []Message)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onError = report
}

// Blocked reports whether the writer is waiting for its peer to take bytes. It takes no lock.
// It can be true for an instant while a peer keeps up, and stays true for as long as one does not.
func (w *Writer) Blocked() bool { return w.blocked.Load() }

// Send queues m.
func (w *Writer) Send(m Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.err != nil:
	case m.lendsBody():
		m.block.users.Add(1)
		w.tail = m.appendHead(w.tail)
		w.push(w.takeTail())
		w.push(chunk{m.Body, m.block})
		w.tail = append(m.appendTail(w.tail), '\n')
	default:
		w.tail = append(m.Append(w.tail), '\n')
		if len(w.tail) >= fullChunk {
			w.push(w.takeTail())
		}
	}
}

func (w *Writer) push(c chunk) {
	w.chunks = append(w.chunks, c)
	w.queued += len(c.data)
}

func (w *Writer) takeTail() chunk {
	c := chunk{data: w.tail}
	w.tail = w.spare[:0]
	w.spare = nil
	return c
}

// Flush starts writing the queue. Where it can, it writes on the caller's goroutine, which
// saves a hand-off per message.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flushWaits {
		w.waitBelow(highWater)
	}
	if w.writing {
		return
	}
	for w.backlog() > 0 {
		c := w.beginWrite()
		if w.flushWaits {
			w.writeAll(c, 0)
			return
		}
		written := 0
		if w.tryWrite != nil {
			written = w.tryWrite(c.data)
		}
		if written < len(c.data) {
			go w.writeInBackground(c, written)
			return
		}
		w.endWrite(c)
	}
}

// beginWrite takes the next chunk off the queue. Nobody else writes until endWrite.
func (w *Writer) beginWrite() chunk {
	w.writing = true
	if len(w.chunks) == 0 {
		w.queued += len(w.tail)
		return w.takeTail()
	}
	c := w.chunks[0]
	w.chunks[0] = chunk{}
	w.chunks = w.chunks[1:]
	return c
}

func (w *Writer) endWrite(c chunk) {
	if c.block != nil {
		c.block.release()
	} else if cap(c.data) <= 2*fullChunk {
		w.spare = c.data
	}
	w.queued -= len(c.data)
	w.writing = false
	w.wrote.Broadcast()
}

func (w *Writer) writeInBackground(c chunk, written int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writeAll(c, written)
}

// writeAll finishes c, and then whatever is queued. It unlocks while it writes.
func (w *Writer) writeAll(c chunk, written int) {
	w.blocked.Store(true)
	defer w.blocked.Store(false)
	for {
		w.mu.Unlock()
		n, err := w.w.Write(c.data[written:])
		w.mu.Lock()
		if err != nil {
			w.fail(err, c.data[written+n:])
			return
		}
		w.endWrite(c)
		if w.backlog() == 0 {
			return
		}
		c = w.beginWrite()
		written = 0
	}
}

// fail drops the queue for good. unwritten is what was left of the chunk whose write failed.
func (w *Writer) fail(err error, unwritten []byte) {
	if w.onError != nil {
		rest := [][]byte{unwritten}
		for _, c := range w.chunks {
			rest = append(rest, c.data)
		}
		rest = append(rest, w.tail)
		report := w.onError
		go func() { report(err, wholeMessages(bytes.Join(rest, nil))) }()
	}
	w.err = err
	w.chunks = nil
	w.tail = nil
	w.queued = 0
	w.writing = false
	w.wrote.Broadcast()
}

// wholeMessages returns the messages in lines. The end of a line that was partly written is none.
func wholeMessages(lines []byte) (messages []Message) {
	for line := range bytes.Lines(lines) {
		m, err := Parse(line)
		if err == nil {
			messages = append(messages, m)
		}
	}
	return messages
}

func (w *Writer) backlog() int { return w.queued + len(w.tail) }

func (w *Writer) waitBelow(limit int) {
	for w.writing && w.backlog() > limit {
		w.wrote.Wait()
	}
}

// Backlog returns how many bytes the peer has yet to take.
func (w *Writer) Backlog() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.backlog()
}

// Drain waits while the peer is far behind what was flushed.
func (w *Writer) Drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waitBelow(highWater)
}

// Finish flushes, waits until all is written, and returns the first error of the stream.
func (w *Writer) Finish() error {
	w.Flush()
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waitBelow(0)
	return w.err
}
