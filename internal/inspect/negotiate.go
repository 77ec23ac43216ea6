package inspect

import (
	"context"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// Open does the handshake and returns the server's result. It finds the server's era by the same rules
// as a session does, and [Client.Handshake] then tells which one holds. Errors are worded to follow the server's name.
func (c *Client) Open(ctx context.Context) (jsonrpc.Value, error) {
	n := &negotiator{client: c, replies: make(chan stepReply, mostSteps)}
	n.StaysModern = c.handshake.Era == mcp.Modern
	n.Open(c.handshake, false)
	n.ClientReady()
	actions := n.Started()
	for {
		err := n.perform(ctx, actions)
		if err != nil || n.Phase() == handshake.Done {
			return n.result, err
		}
		actions, err = n.await(ctx)
		if err != nil {
			return nil, err
		}
	}
}

// mostSteps is how many requests a negotiation can send to one process.
const mostSteps = 4

// A negotiator carries out the actions of a [handshake.Negotiation], and reports back what happens.
type negotiator struct {
	handshake.Negotiation
	client *Client
	result jsonrpc.Value

	// These belong to the process that is running now.
	replies  chan stepReply
	timer    <-chan time.Time
	lastStep handshake.Step
}

type stepReply struct {
	step  handshake.Step
	reply jsonrpc.Message
	err   error
}

func (n *negotiator) perform(ctx context.Context, actions []handshake.Action) error {
	for _, action := range actions {
		switch action.Kind {
		case handshake.Send:
			n.send(action.Step, action.Request)
		case handshake.StartTimer:
			n.timer = time.After(handshake.DiscoverTimeout)
		case handshake.Accept:
			n.accept(action.Step, action.Reply)
		case handshake.Finish:
			if n.client.handshake.Era == mcp.Legacy {
				n.client.conn.sendToServer(jsonrpc.NewNotification(mcp.Initialized, nil))
			}
		case handshake.Restart:
			return n.restart(ctx)
		case handshake.Fail:
			return newRefusal(action.Reply, action.Err)
		default: // the other actions are for a caller that relays for a client, or that keeps a catalogue
		}
	}
	return nil
}

func (n *negotiator) send(step handshake.Step, request handshake.Request) {
	n.lastStep = step
	replies := n.replies
	method := request.Message(nil).Method
	n.client.conn.request(method, request.Params, func(reply jsonrpc.Message, err error) {
		replies <- stepReply{step, reply, err}
	})
}

func (n *negotiator) accept(step handshake.Step, reply jsonrpc.Message) {
	n.result = reply.Body
	switch step {
	case handshake.ModernFallback:
		n.client.handshake = n.client.handshake.In(mcp.Modern)
	case handshake.LegacyFallback:
		n.client.handshake = n.client.handshake.In(mcp.Legacy)
	default:
	}
}

func (n *negotiator) restart(ctx context.Context) error {
	n.client.Close()
	n.Stopped()
	n.replies = make(chan stepReply, mostSteps)
	n.timer = nil
	err := n.client.connect(ctx)
	if err != nil {
		return err
	}
	return n.perform(ctx, n.Started())
}

// await reports the next event to the negotiation, and returns what is to be done about it.
func (n *negotiator) await(ctx context.Context) ([]handshake.Action, error) {
	select {
	case r := <-n.replies:
		return n.answered(r)
	case <-n.timer:
		return n.TimedOut(), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-n.client.conn.done:
	}
	if len(n.replies) > 0 { // it answered before it exited
		return n.answered(<-n.replies)
	}
	actions := n.Exited(false)
	if actions == nil {
		return n.failed(n.client.conn.err)
	}
	return actions, nil
}

func (n *negotiator) answered(r stepReply) ([]handshake.Action, error) {
	if r.err != nil {
		return n.failed(r.err)
	}
	return n.Answered(r.step, r.reply), nil
}

// failed ends the negotiation with err. But if the server had refused initialize, that refusal is the better report.
func (n *negotiator) failed(err error) ([]handshake.Action, error) {
	if n.lastStep == handshake.ModernFallback {
		return n.TimedOut(), nil
	}
	return nil, err
}
