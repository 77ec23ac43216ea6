package wire

import (
	"io"
	"sync"
)

// highWater is how much may wait to be written before [Writer.Drain] holds a sender back.
const highWater = 1 << 20

// A Writer is the [Sink] that puts messages on a stream, one a line. Messages gather until a flush.
// After a write has failed they are dropped: the reading side is what notices a peer's end.
type Writer struct {
	w       io.Writer
	patient bool             // Flush waits for the peer
	try     func([]byte) int // writes what fits without waiting; nil if w cannot

	mu      sync.Mutex
	wrote   sync.Cond
	queue   []byte
	spare   []byte
	writing int // bytes that have left the queue but not the process
	err     error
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
	if w.err == nil {
		w.queue = append(m.Append(w.queue), '\n')
	}
}

// Flush starts writing the queue. Where it can, it writes on the caller's goroutine, which
// saves a hand-off per message.
func (w *Writer) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.patient {
		w.waitBelow(highWater)
	}
	if w.writing > 0 || len(w.queue) == 0 {
		return
	}
	batch, written := w.take(), 0
	if w.patient {
		w.writeAll(batch, 0)
		return
	}
	if w.try != nil {
		written = w.try(batch)
	}
	if written == len(batch) {
		w.recycle(batch)
		return
	}
	go func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.writeAll(batch, written)
	}()
}

func (w *Writer) take() []byte {
	batch := w.queue
	w.queue, w.spare, w.writing = w.spare[:0], nil, len(batch)
	return batch
}

func (w *Writer) recycle(batch []byte) {
	if w.writing = 0; cap(batch) <= keptBuffer {
		w.spare = batch
	}
	w.wrote.Broadcast()
}

// writeAll finishes batch, and then whatever was queued meanwhile. It unlocks while it writes.
func (w *Writer) writeAll(batch []byte, written int) {
	for {
		w.mu.Unlock()
		_, err := w.w.Write(batch[written:])
		w.mu.Lock()
		if w.recycle(batch); err != nil {
			w.err, w.queue = err, nil
		}
		if len(w.queue) == 0 {
			return
		}
		batch, written = w.take(), 0
	}
}

func (w *Writer) waitBelow(limit int) {
	for w.writing > 0 && w.writing+len(w.queue) > limit {
		w.wrote.Wait()
	}
}

// Backlog returns how many bytes the peer has yet to take.
func (w *Writer) Backlog() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.writing + len(w.queue)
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
