package keeper

import (
	"sync"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// A waitingServer reads a process that waits for its session: a spare, or a boot that is being
// finished. It records what the process says in the conversation that the session will get.
type waitingServer struct {
	kept *keptProcess
	// confirms means that it sends notifications/initialized once the handshake is accepted.
	confirms  bool
	receiving chan struct{} // closed once the process is being read

	mu           sync.Mutex
	conversation *conversation
	leaving      bool         // The process is changing hands, and must be sent nothing.
	session      jsonrpc.Sink // set once it is relayed
}

// newSpare sends a new process the handshake that its session is expected to send.
//
// It negotiates nothing, since the session does that: a refusal is replayed like any other reply.
func newSpare(p *keptProcess) *waitingServer {
	w := &waitingServer{kept: p, conversation: &conversation{Began: p.started}, receiving: make(chan struct{})}
	// Initialized is a server's cue to ask for roots, and one that has given up waiting for them may
	// never ask again. So it waits for a session that has roots to give.
	w.confirms = p.Handshake.Era == mcp.Legacy && !p.Handshake.Capabilities().Get("roots").Present()
	_, request := w.conversation.begin(p.Handshake.Message(nil))
	w.sendToServer(request)
	return w
}

// newUnfinished goes on with the conversation that a session has left.
func newUnfinished(p *keptProcess, c *conversation) *waitingServer {
	w := &waitingServer{kept: p, conversation: c, receiving: make(chan struct{})}
	c.resume()
	// The next reply shows that the boot is over. But a legacy server may ignore server/discover,
	// and the session's last request may have been refused already. A ping then gets that reply.
	if initialize := c.unclaimed(mcp.Initialize); c.accepted() == nil && (initialize == nil || initialize.Reply != nil) {
		w.sendToServer(c.ping(nil))
	}
	if c.accepted() != nil && !c.owesReply(mcp.KindList) { // It came just as the process changed hands.
		p.becomeReady()
	}
	return w
}

func (w *waitingServer) sendToServer(m jsonrpc.Message) {
	w.kept.process.Send(m)
	w.kept.process.Flush()
}

func (w *waitingServer) Send(m jsonrpc.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var answered *exchange
	if m.IsReply() {
		answered = w.conversation.complete(m)
	}
	if answered != nil && !w.kept.isReady() {
		w.kept.becomeReady()
	}
	switch {
	case w.session != nil:
		w.session.Send(m)
	case answered != nil:
		if answered.Accepted && w.confirms && !w.leaving {
			w.conversation.Initialized = true
			w.sendToServer(jsonrpc.NewNotification(mcp.Initialized, nil))
		}
	case m.Kind == jsonrpc.Request && m.Method == mcp.Ping && !w.leaving:
		w.sendToServer(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
	default:
		w.conversation.save(m)
	}
}

func (w *waitingServer) Flush() {
	if !isClosed(w.receiving) {
		close(w.receiving)
	}
	w.mu.Lock()
	session := w.session
	w.mu.Unlock()
	if session != nil {
		session.Flush()
	}
}

func (w *waitingServer) Failed(f jsonrpc.Failure) { w.Send(errorReply(f)) }

// wasSent reports whether the server has been sent a handshake of this method.
func (w *waitingServer) wasSent(method string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.conversation.unclaimed(method) != nil
}

// hasAccepted reports whether the server has accepted a handshake.
func (w *waitingServer) hasAccepted() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.conversation.accepted() != nil
}

// release gives the process up, with all that it has said so far. If that fails, it is ended.
func (w *waitingServer) release() (*proc.Handover, *conversation, error) {
	select {
	case <-w.receiving:
	case <-w.kept.gone:
	}
	w.mu.Lock()
	w.leaving = true
	w.mu.Unlock()
	pipes, err := w.kept.process.Release()
	return pipes, w.conversation, err
}

// relayTo grants the process to a session, and sends it all that the process says from then on.
func (w *waitingServer) relayTo(c *conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.session = waitingSink{c}
	c.say(note{Kind: noteProcess, PID: w.kept.process.PID(), Conversation: w.conversation, Relayed: true})
}

// A waitingSink holds a server back while its one session is far behind with reading.
type waitingSink struct{ *conn }

func (s waitingSink) Flush() {
	s.conn.Flush()
	s.out.Drain()
}
