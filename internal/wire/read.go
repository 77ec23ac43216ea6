package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	smallBuffer = 64 << 10 // what a pipe holds by default
	keptBuffer  = 4 << 20  // a buffer that grew past this is let go once it is empty
	edge        = 1 << 10  // how much of either end of an oversized line is kept
)

// A BadLine is a line that is not a message. Like a message, it points into the reader's buffer.
type BadLine struct {
	Line []byte // of an oversized line, only the two ends
	Err  error  // ErrSyntax, ErrEnvelope or ErrTooLarge
}

// Pump reads lines from r until it ends, sends each message to sink and hands the rest to bad.
// It flushes before every read, so a burst of messages leaves in one write and a lone one at once.
// The end of input is no error.
func Pump(r io.Reader, sink Sink, bad func(BadLine)) error {
	lines := lineReader{r: r, buf: make([]byte, smallBuffer), beforeRead: sink.Flush}
	defer sink.Flush()
	for {
		line, err := lines.next()
		switch {
		case errors.Is(err, ErrTooLarge):
			bad(BadLine{line, err})
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case skipSpace(line, 0) < len(line):
			if m, err := Parse(line); err != nil {
				bad(BadLine{line, err})
			} else {
				sink.Send(m)
			}
		}
	}
}

// A lineReader differs from bufio's in that a line of any size is read in place, and an
// oversized one costs only that line.
type lineReader struct {
	r          io.Reader
	beforeRead func()

	buf        []byte
	start, end int    // buf[start:end] is unread
	searched   int    // so many of those bytes hold no newline
	head       []byte // the start of an oversized line, while the rest is skipped
	err        error
}

func (l *lineReader) next() ([]byte, error) {
	for {
		unread := l.buf[l.start:l.end]
		if i := bytes.IndexByte(unread[l.searched:], '\n'); i >= 0 {
			return l.take(l.searched+i, 1)
		}
		l.searched = len(unread)
		if l.err != nil {
			if len(unread) == 0 {
				return nil, l.err
			}
			return l.take(len(unread), 0)
		}
		l.beforeRead()
		l.makeRoom()
		var n int
		n, l.err = l.r.Read(l.buf[l.end:])
		l.end += n
	}
}

func (l *lineReader) take(length, newline int) ([]byte, error) {
	line, head := l.buf[l.start:l.start+length], l.head
	l.start, l.searched, l.head = l.start+length+newline, 0, nil
	if head != nil {
		return slices.Concat(head, line[max(0, length-edge):]), ErrTooLarge
	}
	return line, nil
}

func (l *lineReader) makeRoom() {
	unread := l.buf[l.start:l.end]
	switch {
	case len(unread) > MaxMessage:
		l.head = bytes.Clone(unread[:edge])
		l.buf, unread = make([]byte, smallBuffer), unread[len(unread)-edge:]
	case l.head != nil:
		unread = unread[max(0, len(unread)-edge):]
	case len(unread) == 0 && len(l.buf) > keptBuffer:
		l.buf = make([]byte, smallBuffer)
	case len(unread) == len(l.buf):
		l.buf = make([]byte, grown(len(l.buf)))
	case l.start == 0:
		return
	}
	l.start, l.end = 0, copy(l.buf, unread)
	l.searched = l.end
}

// grown takes large steps, since pages that are never read into cost nothing.
func grown(size int) int {
	if size *= 8; size > MaxMessage {
		return MaxMessage + 1
	}
	return size
}
