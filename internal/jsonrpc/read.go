package jsonrpc

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	firstBuffer = 4 << 10  // enough for a stream that has only ever had short lines, of which a process may hold hundreds
	smallBuffer = 64 << 10 // what a pipe holds by default
	edge        = 1 << 10  // how much of either end of an oversized line is kept
)

// Pump reads lines from r until it ends, sends each message to sink and hands the rest to bad.
// It flushes before every read, so a burst of messages leaves in one write and a lone one at once.
// The end of input is no error.
func Pump(r io.Reader, sink Sink, bad func(BadLine)) error {
	small := make([]byte, firstBuffer)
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
			m, err := Parse(line)
			if err != nil {
				bad(BadLine{line, err})
				continue
			}
			m.block = lines.block
			sink.Send(m)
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
	line := l.buf[l.start : l.start+length]
	l.start += length + newline
	l.searched = 0
	if l.head == nil {
		return line, nil
	}
	ends := slices.Concat(l.head, line[max(0, length-edge):])
	l.head = nil
	return ends, ErrTooLarge
}

// makeRoom moves the unfinished line to a buffer that has room for more of it.
func (l *lineReader) makeRoom() {
	unread := l.buf[l.start:l.end]
	previous := l.block
	if len(unread) > MaxMessage {
		l.head = bytes.Clone(unread[:edge])
	}
	if l.head != nil {
		unread = unread[max(0, len(unread)-edge):]
	}
	if l.end == len(l.buf) && len(l.small) < smallBuffer {
		l.small = make([]byte, smallBuffer)
	}
	switch {
	case len(unread) < len(l.small):
		l.block = nil
		l.buf = l.small
	case l.end < len(l.buf):
		return
	default:
		// A Writer may still hold earlier lines of a block, so nothing is ever moved within one.
		l.block = newBlock(len(unread))
		l.buf = l.block.data
	}
	l.start = 0
	l.end = copy(l.buf, unread)
	l.searched = l.end
	previous.release()
}
