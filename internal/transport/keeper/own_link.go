package keeper

import (
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A processLink leads to a local process, by its pipes or through the keeper.
type processLink interface {
	transport.Link
	transport.Process
	// GiveUp ends the link with err, for a process that has hung.
	GiveUp(err error)
}

// An ownLink is a session's link to a process that is its alone. It records the handshake, so that
// the process can change hands. If it has done so before, the link makes it look as if it had just
// started: it answers the session's handshake with the reply that the earlier owner got.
type ownLink struct {
	processLink
	inherited bool // The process has had an earlier owner.
	journal   *journal.Journal
	reporter  *reporter // may be nil
	// onDetach and onAccept may be nil. They are set before the link is used.
	onDetach func(catalogueKnown bool)
	onAccept func()

	begun     chan struct{} // closed by the session's first message, or by Close
	receiving chan struct{} // closed once receiver is set
	receiver  transport.Receiver
	replays   sync.WaitGroup
	// settled means that the handshake is over, so that messages can pass without a look.
	settled   atomic.Bool
	closeOnce sync.Once
	// detaching holds Close back, whose caller may end this program as soon as it returns.
	detaching sync.Mutex

	mu             sync.Mutex
	conversation   *conversation
	check          *spareCheck // of a process that was ready when it was taken, until it shows life
	isBegun        bool
	first          *exchange // an answered one that the session's first message claimed
	used           bool      // The process has had a part in more than a handshake and lists, so no other session can go on with it.
	followsAll     bool      // Every request is an exchange, since the process is to change hands.
	hasInitialized bool      // The session has sent notifications/initialized.
	ended          bool      // The link has ended or is about to, so nothing more passes.
}

func newOwnLink(process processLink, c *conversation, j *journal.Journal) *ownLink {
	c.resume()
	l := &ownLink{processLink: process, inherited: len(c.Exchanges) > 0, journal: j, conversation: c, begun: make(chan struct{}), receiving: make(chan struct{})}
	if c.accepted() != nil && c.Deadline.IsZero() { // An unfinished boot may rightly be silent.
		l.check = &spareCheck{process: process}
	}
	if !c.Deadline.IsZero() {
		l.watchTakenBoot()
	}
	return l
}

// Inherited makes an ownLink a [transport.Heir].
func (l *ownLink) Inherited() bool { return l.inherited }

// Send passes a message on, unless the process has had it from an earlier owner.
func (l *ownLink) Send(m jsonrpc.Message) {
	if l.settled.Load() {
		l.processLink.Send(m)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.ended:
	case mcp.Lookup(m.Method).Kind == mcp.KindHandshake:
		l.sendHandshake(m)
	case m.Method == mcp.Initialized:
		l.sendInitialized(m)
	default:
		l.sendOther(m)
	}
	l.markBegun()
}

func (l *ownLink) markBegun() {
	if !l.isBegun {
		l.isBegun = true
		close(l.begun)
	}
}

func (l *ownLink) sendHandshake(m jsonrpc.Message) {
	if m.Method == mcp.Initialize {
		l.reporter.say(note{Kind: noteHandshake, Handshake: handshake.RequestOf(m)})
	}
	e := l.conversation.unclaimed(m.Method)
	if e == nil {
		var request jsonrpc.Message
		e, request = l.conversation.begin(m)
		l.processLink.Send(request)
	}
	e.sessionID = m.ID.Clone()
	if e.Reply == nil {
		return
	}
	l.reportAnswer(e)
	if !l.isBegun {
		l.first = e
		return
	}
	// Send must not call the receiver, whose locks its caller may hold.
	l.replays.Go(func() {
		<-l.receiving
		l.replay(e)
		l.receiver.Flush()
	})
}

func (l *ownLink) sendInitialized(m jsonrpc.Message) {
	c := l.conversation
	switch {
	case !c.Initialized || l.hasInitialized:
		l.processLink.Send(m)
	case c.StaleRoots:
		l.processLink.Send(jsonrpc.NewNotification(mcp.RootsChanged, nil))
	}
	c.Initialized = true
	l.hasInitialized = true
}

func (l *ownLink) sendOther(m jsonrpc.Message) {
	if m.Kind != jsonrpc.Request {
		l.processLink.Send(m)
		return
	}
	c := l.conversation
	if l.check != nil {
		// The ping goes first, so that even a server that is slow to list shows life at once.
		if !l.check.started() {
			l.processLink.Send(c.ping(c.accepted().Handshake.BareParams()))
		}
		l.check.noteRequest(m.Method)
	}
	l.used = l.used || mcp.Lookup(m.Method).Kind != mcp.KindList
	// A request has to be followed if the process may still change hands, or if its id is in use.
	_, inUse := c.open.Get(m.ID)
	if !l.used || l.followsAll || inUse {
		var e *exchange
		id := m.ID.Clone()
		e, m = c.begin(m)
		e.sessionID = id
	}
	l.processLink.Send(m)
	l.settleIfDone()
}

// settleIfDone lets messages pass without a look, once the session is using a process that owes no reply.
func (l *ownLink) settleIfDone() {
	accepted := l.conversation.accepted()
	handshakeOver := accepted != nil && (l.hasInitialized || accepted.Method == mcp.Discover && accepted.sessionID != nil)
	l.settled.Store(handshakeOver && l.used && !l.followsAll && !l.ended && l.check == nil && l.conversation.open.Len() == 0)
}

// reportAnswer tells those who follow this process how it has answered a handshake.
func (l *ownLink) reportAnswer(e *exchange) {
	if !e.Accepted {
		l.reporter.say(note{Kind: noteRefused})
		return
	}
	l.reporter.say(note{Kind: noteAccepted})
	if l.onAccept != nil {
		go l.onAccept()
	}
}

// replay gives the session the reply that an earlier owner got.
func (l *ownLink) replay(e *exchange) {
	reply, err := jsonrpc.Parse(e.Reply)
	if err == nil {
		l.receiver.Send(reply.WithID(e.sessionID))
	}
}

// Receive first delivers what the process has said to an earlier owner. That waits for the session's
// first message, since the reply needs its id.
func (l *ownLink) Receive(r transport.Receiver) error {
	l.receiver = r
	l.mu.Lock()
	early := l.conversation.Early
	l.conversation.Early = nil
	l.mu.Unlock()
	if l.inherited {
		<-l.begun
	}
	l.deliverEarly(early)
	close(l.receiving)

	err := l.processLink.Receive(ownReceiver{r, l})
	wasClosed := l.end()
	if !wasClosed {
		l.reporter.say(note{Kind: noteEnded, End: endingOf(err, l.journal.Tail())})
	}
	l.replays.Wait()
	return err
}

func (l *ownLink) deliverEarly(early [][]byte) {
	l.mu.Lock()
	first := l.first
	l.mu.Unlock()
	if first != nil {
		l.replay(first)
	}
	for _, line := range early {
		m, err := jsonrpc.Parse(line)
		if err == nil {
			l.receiver.Send(m)
		}
	}
}

// end stops what is sent from reaching the process, and reports whether that had been done before.
func (l *ownLink) end() (already bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	already = l.ended
	l.ended = true
	l.settled.Store(false)
	l.check.stop()
	l.markBegun()
	return already
}

// Detach has the keeper finish the boot, if that is worth it.
func (l *ownLink) Detach(catalogueKnown bool) {
	l.detaching.Lock()
	defer l.detaching.Unlock()
	l.reporter.say(note{Kind: noteLeaving})
	if l.onDetach != nil {
		l.onDetach(catalogueKnown)
	}
}

// Close returns once the process is gone, and the keeper has started the spare that is to follow it.
func (l *ownLink) Close() {
	l.closeOnce.Do(func() {
		l.detaching.Lock()
		defer l.detaching.Unlock()
		l.end()
		l.processLink.Close()
		l.reporter.leave()
	})
}

// sessionIDOf records a message that may be the reply of an exchange. If it is, it returns the id
// that the session knows it by, which is nil if the session has not asked for it.
func (l *ownLink) sessionIDOf(m jsonrpc.Message) (id jsonrpc.Value, isExchange bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if m.Kind != jsonrpc.Notification { // A notification may have waited in the pipe since before a hang.
		l.check.stop()
		l.check = nil
	}
	if !m.IsReply() {
		l.used = l.used || m.Kind == jsonrpc.Request && m.Method != mcp.Ping
		return nil, false
	}
	e := l.conversation.complete(m)
	if e == nil {
		return nil, false
	}
	if e.sessionID != nil && e.Handshake.Era != 0 {
		l.reportAnswer(e)
	}
	return e.sessionID, true
}

// An ownReceiver gives the replies of exchanges the session's ids.
type ownReceiver struct {
	transport.Receiver
	link *ownLink
}

func (r ownReceiver) Send(m jsonrpc.Message) {
	if r.link.settled.Load() {
		r.Receiver.Send(m)
		return
	}
	id, isExchange := r.link.sessionIDOf(m)
	switch {
	case !isExchange:
		r.Receiver.Send(m)
	case id != nil:
		r.Receiver.Send(m.WithID(id))
	}
}

func (r ownReceiver) Failed(f jsonrpc.Failure) {
	id, isExchange := r.link.sessionIDOf(errorReply(f))
	if isExchange {
		if !id.Equal(f.ID) {
			f.Unsent = nil // It has the id that the server was to get.
		}
		f.ID = id
	}
	if f.ID != nil {
		r.Receiver.Failed(f)
	}
}

// errorReply stands in for a reply that will never come.
func errorReply(f jsonrpc.Failure) jsonrpc.Message {
	return jsonrpc.NewError(f.ID, jsonrpc.CodeInternal, "The MCP server "+f.Err.Error(), nil)
}
