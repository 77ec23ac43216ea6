package httpfront

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

const (
	maxBacklog  = 16 << 20         // how far a reader may fall behind, its largest event aside, before it is cut off
	keepAlive   = 25 * time.Second // under the minute after which proxies drop a quiet response
	writeLimit  = 30 * time.Second // what a reader gets for a write, besides a second per slowestRate bytes
	slowestRate = 64 << 10

	eventHead = "event: message\ndata: "
	eventTail = "\n\n"
	envelope  = 128 // what an event usually needs besides the message's body
)

// A stream is the [jsonrpc.Sink] for one HTTP response. It never makes a sender wait.
// The response is plain JSON if the reply is all there is to it, and server-sent events otherwise.
type stream struct {
	wake          chan struct{}
	progressToken string // the key of the request's token, if a legacy client asked for progress

	mu      sync.Mutex
	events  []byte // yet to be written
	largest int    // of those events
	sent    int    // messages, written or not
	awaited int    // replies; the last one ends the stream
	ended   bool
	overrun bool
	lone    bool  // the one message is the reply
	code    int64 // of that reply, if it is an error
}

// newStream returns a stream that ends with so many replies.
func newStream(replies int) *stream { return &stream{wake: make(chan struct{}, 1), awaited: replies} }

func (s *stream) Send(m jsonrpc.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ended:
		return
	case len(s.events)-s.largest > maxBacklog && !m.IsReply(): // There are only as many replies as were asked for.
		s.events = nil
		s.ended = true
		s.overrun = true
	default:
		s.addEvent(m)
	}
	s.signal()
}

func (s *stream) addEvent(m jsonrpc.Message) {
	s.events = slices.Grow(s.events, len(m.Body)+envelope)
	s.events = append(s.events, eventHead...)
	start := len(s.events)
	s.events = m.Append(s.events)
	flatten(s.events[start:])
	s.events = append(s.events, eventTail...)
	s.largest = max(s.largest, len(s.events)-start)
	s.sent++
	if m.IsReply() {
		s.awaited--
		s.ended = s.awaited == 0
		s.code = m.Code()
		s.lone = s.ended && s.sent == 1
	}
}

// Flush has nothing to do, as Send wakes the writer.
func (*stream) Flush() {}

func (s *stream) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// forgoReply stops waiting for one reply.
func (s *stream) forgoReply() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaited--
	if s.awaited == 0 {
		s.ended = true
		s.signal()
	}
}

func (s *stream) isOpen() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.ended
}

// await waits until there is something to write, or it is time for a keep-alive.
// It reports false if the reader has gone.
func (s *stream) await(ctx context.Context) bool {
	quiet := time.NewTimer(keepAlive)
	defer quiet.Stop()
	for !s.hasNews() {
		select {
		case <-s.wake:
		case <-quiet.C:
			return true
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (s *stream) hasNews() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended || len(s.events) > 0
}

// loneReply returns the reply and its error code, if that is the whole stream.
func (s *stream) loneReply() (reply []byte, code int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.lone {
		return nil, 0, false
	}
	return s.events[len(eventHead) : len(s.events)-len(eventTail)], s.code, true
}

// writeEvents writes the stream as events until it ends or the reader goes.
func (s *stream) writeEvents(ctx context.Context, w http.ResponseWriter) {
	w.Header().Set("Content-Type", typeEvents)
	w.Header().Set("Cache-Control", "no-cache, no-transform")
	w.Header().Set("X-Accel-Buffering", "no")
	control := http.NewResponseController(w)
	var batch []byte
	for more := true; more; more = s.await(ctx) {
		var ended bool
		batch, ended = s.takeEvents(batch)
		if len(batch) == 0 {
			batch = append(batch, ":\n\n"...)
		}
		limitWrite(control, len(batch))
		_, err := w.Write(batch)
		if err != nil || ended {
			return
		}
		if err := control.Flush(); err != nil {
			return
		}
		if cap(batch) > keptBuffer {
			batch = nil
		}
	}
}

// takeEvents returns the events that are yet to be written, and keeps spare for the next ones.
// If some were lost it aborts the response, since a clean end would hide that.
func (s *stream) takeEvents(spare []byte) (events []byte, ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.overrun {
		panic(http.ErrAbortHandler)
	}
	events = s.events
	s.events = spare[:0]
	s.largest = 0
	return events, s.ended
}

func limitWrite(control *http.ResponseController, size int) {
	_ = control.SetWriteDeadline(time.Now().Add(writeLimit + time.Duration(size/slowestRate)*time.Second))
}

// smallBody is what net/http measures by itself, and hands to the kernel without waiting.
const smallBody = 2 << 10

var contentJSON = []string{typeJSON}

func writeJSON(w http.ResponseWriter, status int, json []byte) {
	w.Header()["Content-Type"] = contentJSON
	if len(json) > smallBody {
		w.Header().Set("Content-Length", strconv.Itoa(len(json)))
		limitWrite(http.NewResponseController(w), len(json))
	}
	w.WriteHeader(status)
	_, _ = w.Write(json)
}

// lastIfDraining makes a response the last on its connection once the front is draining.
func lastIfDraining(draining context.Context, w http.ResponseWriter) {
	if draining.Err() != nil {
		w.Header().Set("Connection", "close")
	}
}
