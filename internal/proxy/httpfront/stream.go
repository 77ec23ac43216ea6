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
	patience    = 30 * time.Second // what a reader gets for a write, besides a second per slowestRate bytes
	slowestRate = 64 << 10

	eventHead, eventTail = "event: message\ndata: ", "\n\n"
	envelope             = 128 // what an event usually needs besides the message's body
)

// A stream is the [jsonrpc.Sink] for one HTTP response. It never makes a sender wait.
// The response is plain JSON if the reply is all there is to it, and server-sent events otherwise.
type stream struct {
	wake  chan struct{}
	token jsonrpc.Value // of the request, if a legacy client asked for progress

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
	case len(s.events)-s.largest > maxBacklog && !m.IsReply(): // replies are as few as were asked for
		s.events, s.ended, s.overrun = nil, true, true
	default:
		start := len(s.events) + len(eventHead)
		s.events = m.Append(append(slices.Grow(s.events, len(m.Body)+envelope), eventHead...))
		flatten(s.events[start:])
		s.events = append(s.events, eventTail...)
		s.largest = max(s.largest, len(s.events)-start)
		if s.sent++; m.IsReply() {
			s.awaited--
			s.ended, s.code = s.awaited == 0, m.Code()
			s.lone = s.ended && s.sent == 1
		}
	}
	s.signal()
}

// Flush has nothing to do, as Send wakes the writer.
func (*stream) Flush() {}

func (s *stream) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// forgo stops waiting for one reply.
func (s *stream) forgo() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.awaited--; s.awaited == 0 {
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

// reply returns the reply and its error code, if that is the whole stream.
func (s *stream) reply() (reply []byte, code int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.lone {
		return nil, 0, false
	}
	return s.events[len(eventHead) : len(s.events)-len(eventTail)], s.code, true
}

// pour writes the stream as events until it ends or the reader goes.
func (s *stream) pour(ctx context.Context, w http.ResponseWriter) {
	w.Header().Set("Content-Type", typeEvents)
	w.Header().Set("Cache-Control", "no-cache, no-transform")
	w.Header().Set("X-Accel-Buffering", "no")
	control := http.NewResponseController(w)
	var batch []byte
	for more := true; more; more = s.await(ctx) {
		s.mu.Lock()
		batch, s.events, s.largest = s.events, batch[:0], 0
		ended, overrun := s.ended, s.overrun
		s.mu.Unlock()
		if overrun {
			panic(http.ErrAbortHandler) // a clean end would hide the loss
		}
		if len(batch) == 0 {
			batch = append(batch, ":\n\n"...)
		}
		limitWrite(control, len(batch))
		if _, err := w.Write(batch); err != nil || ended || control.Flush() != nil {
			return
		}
		if cap(batch) > keptBuffer {
			batch = nil
		}
	}
}

func limitWrite(control *http.ResponseController, size int) {
	_ = control.SetWriteDeadline(time.Now().Add(patience + time.Duration(size/slowestRate)*time.Second))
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
