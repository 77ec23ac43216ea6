package jsonrpc

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	smallBuffer = 64 << 10 // what a pipe holds by default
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
	small := make([]byte, smallBuffer)
	lines := lineReader{r: r, small: small, buf: small, beforeRead: sink.Flush}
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
				m.block = lines.block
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

	small      []byte
	block      *block // in its place while a large line is read
	buf        []byte // the one in use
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
	unread, previous := l.buf[l.start:l.end], l.block
	if len(unread) > MaxMessage {
		l.head = bytes.Clone(unread[:edge])
	}
	if l.head != nil {
		unread = unread[max(0, len(unread)-edge):]
	}
	switch {
	case len(unread) < len(l.small):
		l.block, l.buf = nil, l.small
	case l.end < len(l.buf):
		return
	default:
		// Earlier lines of a block may be on loan, so nothing is ever moved within one.
		l.block = newBlock(len(unread))
		l.buf = l.block.data
	}
	l.start, l.end = 0, copy(l.buf, unread)
	l.searched = l.end
	previous.release()
}
