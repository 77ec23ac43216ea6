package upstream

import (
	"context"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/bridge"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// An instance is one run of the server, from its dial to its end. It is the link's receiver.
type instance struct {
	core   *core
	events instanceEvents

	begin   *time.Timer   // starts run
	needed  chan struct{} // closed once the dial must wait no longer
	hurried bool
	cancel  context.CancelFunc
	gone    chan struct{} // closed once the process has ended
	started time.Time

	link   transport.Link    // nil while dialling
	early  []jsonrpc.Message // what was written meanwhile
	bridge bridge.Bridge     // nil when both sides share an era

	// beforeClose may be set before the instance is ended. It runs without the lock.
	beforeClose func(transport.Link)

	ready        bool
	sentToolCall bool // it has been sent a tool call, so its lists may have changed for this session alone
	mayHoldState bool // it has answered one, or has lived on after one that got no answer
}

// instanceEvents are told what the running instance does.
type instanceEvents interface {
	linkOpened(transport.Link)
	received(jsonrpc.Message)
	undelivered(jsonrpc.Failure)
	linkEnded(error)
}

// hurry has the dial begin now, if it was put off.
func (in *instance) hurry() {
	if !in.hurried {
		in.hurried = true
		close(in.needed)
	}
	if in.begin.Stop() {
		in.begin.Reset(0)
	}
}

// end has the link closed, without waiting for that.
func (in *instance) end() {
	in.cancel()
	in.hurry()
}

// run dials, relays until the link ends, and sees the process out. It is called without the lock.
// It waits for the instance before it, since two runs of one command may fight over a port or a cache.
func (in *instance) run(ctx context.Context, dial transport.Dialer, request handshake.Request, previous <-chan struct{}) {
	defer close(in.gone)
	if previous != nil {
		<-previous
	}
	var link transport.Link
	err := ctx.Err()
	if err == nil {
		link, err = dial(ctx, in.beginDial(request))
	}
	if err == nil {
		defer link.Close()
		stopWatching := context.AfterFunc(ctx, func() { in.closeLink(link) })
		defer stopWatching()
		in.core.do(func() { in.attach(link) })
		err = link.Receive(in)
	}
	in.ifCurrent(func() { in.events.linkEnded(err) })
}

// beginDial returns the handshake that the server is about to get, which a bridge may have made.
func (in *instance) beginDial(request handshake.Request) handshake.Request {
	in.core.mu.Lock()
	defer in.core.mu.Unlock()
	in.started = time.Now()
	if len(in.early) > 0 && in.early[0].Method == mcp.Initialize {
		return handshake.RequestOf(in.early[0])
	}
	return request
}

func (in *instance) attach(link transport.Link) {
	in.started = time.Now() // the dial may have waited for another session, which is no part of this boot
	in.link = link
	for _, m := range in.early {
		link.Send(m)
	}
	in.early = nil
	if in.core.instance == in {
		in.events.linkOpened(link)
	}
}

func (in *instance) closeLink(link transport.Link) {
	if in.beforeClose != nil {
		in.beforeClose(link)
	}
	link.Close()
}

// write sends the process a message in its own era.
func (in *instance) write(m jsonrpc.Message) {
	if in.link == nil {
		in.early = append(in.early, m.Clone())
		return
	}
	in.link.Send(m)
}

// Send takes a message from the server. The name is the one that [transport.Receiver] asks for.
func (in *instance) Send(m jsonrpc.Message) {
	in.core.mu.Lock()
	defer in.core.mu.Unlock()
	if in.core.instance == in {
		in.events.received(m)
	}
}

// Flush waits for the client, which is what keeps a fast server from filling our memory.
func (in *instance) Flush() {
	in.core.doAndFlushServer(func() {})
	in.core.clientFlushes.Add(1)
	defer in.core.clientFlushes.Add(-1)
	in.core.client.Flush()
}

// Failed takes the end of a request that will get no reply.
func (in *instance) Failed(failure jsonrpc.Failure) {
	in.ifCurrent(func() { in.events.undelivered(failure) })
}

// ifCurrent runs f as [core.do] does, unless another instance has taken this one's place.
func (in *instance) ifCurrent(f func()) {
	in.core.do(func() {
		if in.core.instance == in {
			f()
		}
	})
}
