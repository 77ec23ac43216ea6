package mcphttp

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"strconv"
	"time"
)

// MediaType is the Content-Type of an event stream.
const MediaType = "text/event-stream"

// An Event is one event that has data.
type Event struct {
	Type     string // "message" unless the server named another
	Data     []byte
	TooLarge bool // Data holds only the two ends
}

// A Cursor is what a server has said about reconnecting.
type Cursor struct {
	LastID string
	Retry  time.Duration // zero unless the server gave one
}

// A Reader reads the events of one connection. Time and memory grow with the input, up to a
// limit, and an oversized event costs only itself.
type Reader struct {
	// Cursor is current after each call of Next. Set it first to continue an earlier connection.
	Cursor Cursor

	in       *bufio.Reader
	limit    int
	started  bool
	afterCR  bool
	tooLarge bool
}

// NewReader returns a reader of events with up to limit bytes of data.
func NewReader(r io.Reader, limit int) *Reader {
	return &Reader{in: bufio.NewReader(r), limit: limit}
}

// Next returns the next event, which the caller may keep. An event that the stream ends in is lost.
func (r *Reader) Next() (Event, error) {
	event := Event{Type: "message"}
	id := r.Cursor.LastID
	for {
		line, err := r.line()
		if err != nil {
			return Event{}, err
		}
		if len(line) == 0 {
			r.Cursor.LastID = id
			event.TooLarge = r.tooLarge
			r.tooLarge = false
			if len(event.Data) > 0 {
				return event, nil
			}
			event = Event{Type: "message"}
			continue
		}
		name, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(name) {
		case "data":
			if event.Data != nil {
				value = append(append(event.Data, '\n'), value...)
			} else if value == nil {
				value = []byte{}
			}
			event.Data = r.clip(value, r.limit)
		case "event":
			event.Type = cmp.Or(string(value), "message")
		case "id":
			if bytes.IndexByte(value, 0) < 0 {
				id = string(value)
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				r.Cursor.Retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

// line reads up to a CR, an LF or both, and never waits for the LF that may follow a CR.
func (r *Reader) line() ([]byte, error) {
	const overhead = len("\ufeffdata: ")
	var line []byte
	for {
		if _, err := r.in.Peek(1); err != nil {
			return nil, err
		}
		chunk, _ := r.in.Peek(r.in.Buffered())
		end := bytes.IndexAny(chunk, "\r\n")
		if end < 0 {
			line = r.clip(append(line, chunk...), r.limit+overhead)
			r.afterCR = false
			_, _ = r.in.Discard(len(chunk))
			continue
		}
		line = append(line, chunk[:end]...)
		restOfCRLF := r.afterCR && end == 0 && chunk[0] == '\n'
		r.afterCR = chunk[end] == '\r'
		_, _ = r.in.Discard(end + 1)
		if restOfCRLF {
			continue
		}
		if !r.started {
			r.started = true
			line = bytes.TrimPrefix(line, []byte("\ufeff"))
		}
		return line, nil
	}
}

// clip drops the middle of what is over the limit. The ends tell which request it answered.
func (r *Reader) clip(b []byte, limit int) []byte {
	if len(b) <= limit {
		return b
	}
	r.tooLarge = true
	edge := min(limit/2, 1<<10)
	return append(b[:edge], b[len(b)-edge:]...)
}
