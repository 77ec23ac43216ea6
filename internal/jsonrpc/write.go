package jsonrpc

import (
	"io"
	"sync"
)

const (
	// highWater is how much may wait to be written before [Writer.Drain] holds a sender back.
	highWater = 1 << 20
	// fullPiece bounds a buffer of gathered messages, so that a long queue is never copied to grow.
	fullPiece = 256 << 10
)

// A Writer is the [Sink] that puts messages on a stream, one a line. Messages gather until a flush.
// After a write has failed they are dropped: the reading side is what notices a peer's end.
type Writer struct {
	w       io.Writer
	patient bool             // Flush waits for the peer
	try     func([]byte) int // writes what fits without waiting; nil if w cannot

	mu      sync.Mutex
	wrote   sync.Cond
	pieces  []piece // in order; tail comes after them
	tail    []byte
	spare   []byte
	queued  int // bytes in pieces, and in the one being written
	writing bool
	err     error
}

// A piece is gathered messages, or one large body on loan from a block.
type piece struct {
	data  []byte
	block *block
}

// NewWriter returns a writer whose Flush waits for the peer, which slows a fast sender down.
func NewWriter(w io.Writer) *Writer {
	writer := &Writer{w: w, patient: true}
	writer.wrote.L = &writer.mu
	return writer
}

// NewOutbox returns a writer whose Flush never waits, for a peer that must not hold up others.
// If w is a file, it must be in non-blocking mode, as the ends of an os.Pipe are.
func NewOutbox(w io.Writer) *Writer {
	writer := &Writer{w: w, try: nonblocking(w)}
	writer.wrote.L = &writer.mu
	return writer
}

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
		w.push(piece{m.Body, m.block})
		w.tail = append(m.appendTail(w.tail), '\n')
	default:
		if w.tail = append(m.Append(w.tail), '\n'); len(w.tail) >= fullPiece {
			w.push(w.takeTail())
		}
	}
}

func (w *Writer) push(p piece) {
	w.pieces = append(w.pieces, p)
	w.queued += len(p.data)
}

func (w *Writer) takeTail() piece {
	p := piece{data: w.tail}
	w.tail, w.spare = w.spare[:0], nil
	return p
}

// Flush starts writing the queue. Where it can, it writes on the caller's goroutine, which
// saves a hand-off per message.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.patient {
		w.waitBelow(highWater)
	}
	if w.writing {
		return
	}
	for w.backlog() > 0 {
		p, written := w.next(), 0
		if w.patient {
			w.writeAll(p, 0)
			return
		}
		if w.try != nil {
			written = w.try(p.data)
		}
		if written < len(p.data) {
			go w.writeBehind(p, written)
			return
		}
		w.done(p)
	}
}

func (w *Writer) next() (p piece) {
	if w.writing = true; len(w.pieces) == 0 {
		w.queued += len(w.tail)
		return w.takeTail()
	}
	p, w.pieces[0], w.pieces = w.pieces[0], piece{}, w.pieces[1:]
	return p
}

func (w *Writer) done(p piece) {
	if p.block.release(); p.block == nil && cap(p.data) <= 2*fullPiece {
		w.spare = p.data
	}
	w.queued -= len(p.data)
	w.writing = false
	w.wrote.Broadcast()
}

func (w *Writer) writeBehind(p piece, written int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writeAll(p, written)
}

// writeAll finishes p, and then whatever is queued. It unlocks while it writes.
func (w *Writer) writeAll(p piece, written int) {
	for {
		w.mu.Unlock()
		_, err := w.w.Write(p.data[written:])
		w.mu.Lock()
		if w.done(p); err != nil {
			w.err, w.pieces, w.tail, w.queued = err, nil, nil, 0
		}
		if w.backlog() == 0 {
			return
		}
		p, written = w.next(), 0
	}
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
