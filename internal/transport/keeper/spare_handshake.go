package keeper

import (
	"sync"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

const (
	// primerID numbers a spare's opening. It is far from the ids of the session that takes it.
	primerID = 1<<31 - 1
	// maxEarly bounds the bytes of notifications that wait for that session.
	maxEarly = 1 << 20
)

// A handover is how far the keeper's conversation with a spare has come.
type handover struct {
	Method      string   // of the opening that it was sent
	Answer      []byte   // to that opening; nil while it is still booting
	Initialized bool     // it has been sent initialized
	Early       [][]byte // what else it has said
	Relayed     bool     // its messages come over the connection
}

// A primer opens a spare, and saves what it says for the session that takes it.
type spareHandshake struct {
	kept      *keptProcess
	receiving chan struct{} // closed once the process is being read
	receive   func()

	mu       sync.Mutex
	handover handover
	size     int          // of handover.Early
	silent   bool         // the process is changing hands, and must be sent nothing
	session  jsonrpc.Sink // once it is relayed
}

func newSpareHandshake(k *keptProcess) *spareHandshake {
	opening := k.Opening.Message(jsonrpc.Int(primerID))
	p := &spareHandshake{kept: k, receiving: make(chan struct{}), handover: handover{Method: opening.Method}}
	p.receive = sync.OnceFunc(func() { close(p.receiving) })
	p.tell(opening)
	return p
}

func (p *spareHandshake) tell(m jsonrpc.Message) {
	p.kept.process.Send(m)
	p.kept.process.Flush()
}

func (p *spareHandshake) Send(m jsonrpc.Message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	answers := m.IsReply() && m.ID.Serial() == primerID && !p.kept.isReady()
	if answers {
		p.kept.refused = m.Kind == jsonrpc.Error
		p.kept.becomeReady()
	}
	switch {
	case p.session != nil:
		p.session.Send(m)
	case answers:
		p.handover.Answer = m.Bytes()
		if m.Kind == jsonrpc.Result && !p.silent && p.mayConfirm() {
			p.handover.Initialized = true
			p.tell(jsonrpc.NewNotification(mcp.Initialized, nil))
		}
	case m.Kind == jsonrpc.Request && m.Method == mcp.Ping && !p.silent:
		p.tell(jsonrpc.NewResult(m.ID, jsonrpc.EmptyObject))
	case p.size < maxEarly || m.Kind == jsonrpc.Request && p.size < 2*maxEarly:
		line := m.Bytes()
		p.handover.Early, p.size = append(p.handover.Early, line), p.size+len(line)
	}
}

// mayConfirm reports whether initialized can be sent before there is a client. It is a server's
// cue to ask for roots, and one that has given up waiting for them may never ask again.
func (p *spareHandshake) mayConfirm() bool {
	opening := p.kept.Opening
	return opening.Era == mcp.Legacy && !opening.Capabilities().Get("roots").Present()
}

func (p *spareHandshake) Flush() {
	p.receive()
	p.mu.Lock()
	session := p.session
	p.mu.Unlock()
	if session != nil {
		session.Flush()
	}
}

func (p *spareHandshake) Failed(f jsonrpc.Failure) {
	p.Send(jsonrpc.NewError(f.ID, jsonrpc.CodeInternal, "The MCP server "+f.Err.Error(), nil))
}

// redirect sends all that follows to a session, once begin has told it what came before.
func (p *spareHandshake) redirect(session jsonrpc.Sink, begin func(*handover)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handover.Relayed, p.session = true, session
	begin(&p.handover)
}
