package upstream

import (
	"fmt"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/bridge"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A phase is how far one life of a server has come.
type phase uint8

const (
	opening    phase = iota // the server has yet to answer
	refused                 // it is a legacy server, and the client has yet to say what it wants
	welcomed                // it has answered, and the client has yet to move on
	confirming              // its tools are being compared with the ones that the client has
	serving
)

// handshake sends the client's opening to a life that has been sent none, or only a probe.
func (u *Upstream) handshake(l *life) {
	l.phase = opening
	switch {
	case u.opening.Era == 0:
		l.phase = serving
		u.becomeReady()
	case u.opening.Era == mcp.Legacy:
		u.sendOpening(u.initializeAnswered)
	case (u.greeted || u.options.Start == server.Shared && u.wantsBridge()) && (u.refusal != nil || u.presumeLegacy):
		u.bridgeToLegacy()
	default:
		l.probing = true
		l.probeID = u.sendOpening(u.probeAnswered)
		u.advance()
	}
}

func (u *Upstream) sendOpening(then func(jsonrpc.Message)) int64 {
	request := u.opening.Message(nil)
	return u.ask(request.Method, request.Body, then)
}

// reopen carries a running life over to a new opening. Only a process that has accepted none can
// take it, since the first one fixes its era and what it believes of the client.
func (u *Upstream) reopen() {
	l := u.life
	if (l.probing || l.phase == refused) && l.bridge == nil && u.options.Start != server.Shared {
		u.handshake(l)
		return
	}
	u.replace()
}

// advance takes the next step of the handshake, if the client and the server are both ready for it.
func (u *Upstream) advance() {
	l := u.life
	switch {
	case l == nil:
		if u.greeted && u.presumeLegacy {
			u.demand()
		}
	case l.phase == refused && u.wantsBridge() && u.options.Start == server.Shared && u.refusal != nil:
		u.replace() // to join the process that legacy sessions have, rather than keep a second one
	case l.phase == refused && u.wantsBridge():
		u.bridgeToLegacy()
	case l.phase == opening && l.probing && u.wantsBridge() && u.welcome == nil:
		u.afterIn(l, handshake.DiscoverTimeout, func() {
			if l.phase == opening && l.probing && l.bridge == nil && u.wantsBridge() {
				u.bridgeToLegacy()
			}
		})
	case l.phase == welcomed && (u.greeted || u.opening.Era == mcp.Modern):
		if u.opening.Era == mcp.Legacy {
			l.write(jsonrpc.NewNotification(mcp.Initialized, nil))
		}
		l.phase = confirming
		u.replaySetup()
		u.confirmLists()
	}
}

// wantsBridge reports whether the client stays modern whatever the server is.
func (u *Upstream) wantsBridge() bool {
	return u.opening.Era == mcp.Modern && (u.greeted || u.options.Modern)
}

func (u *Upstream) probeAnswered(reply jsonrpc.Message) {
	l, modern := u.life, handshake.IsModernAnswer(reply)
	l.probing, l.modern = false, modern
	switch {
	case !modern:
		if reply.Kind != jsonrpc.Error {
			reply = mcp.NoSuchMethod(nil)
		}
		if l.phase == opening && u.opening.Era == mcp.Modern && l.bridge == nil {
			l.phase = refused
		}
		u.learnEra(reply.Body.Clone())
		u.answerGreets()
		u.advance()
	case u.opening.Era == mcp.Legacy || l.phase != opening:
		// The client has given up on its probe. A modern opening with no lists behind it would
		// only cost the next session its first turn, so none is stored.
		u.learnEra(nil)
		u.answerOpenings(mcp.Discover, reply)
	case reply.Kind == jsonrpc.Error && len(u.greets) > 0:
		// The server is modern and wants another version, which the client may now ask for.
		u.answerOpenings(mcp.Discover, reply)
		u.opened = false
		u.retire()
		u.setState(server.Idle)
	case reply.Kind == jsonrpc.Error:
		u.fail(refusedError(mcp.Discover, reply))
	default:
		l.bridge, u.refusal = nil, nil
		u.welcomed(reply.Body)
	}
}

func (u *Upstream) initializeAnswered(reply jsonrpc.Message) {
	l := u.life
	switch {
	case reply.Kind == jsonrpc.Result:
		u.welcomed(reply.Body)
	case l.probeID != 0 && (!l.modern || reply.Code() == jsonrpc.CodeInternal):
		// The probe may have fixed the process's era. A new one will see initialize first.
		u.replace()
	case u.refusal != nil && reply.Code() != jsonrpc.CodeMethodNotFound && reply.Code() != mcp.CodeUnsupportedVersion:
		u.initializeRefused(reply)
	default:
		u.bridgeToModern(reply.Clone())
	}
}

// bridgeToModern tries whether a server that refused initialize is a modern one.
func (u *Upstream) bridgeToModern(refusal jsonrpc.Message) {
	l := u.life
	l.bridge = bridge.ForLegacyClient(l.send, u.fromServer)
	giveUp := u.afterIn(l, handshake.DiscoverTimeout, func() { u.initializeRefused(refusal) })
	u.sendOpening(func(reply jsonrpc.Message) {
		if giveUp.Stop(); reply.Kind == jsonrpc.Error {
			u.initializeRefused(refusal)
			return
		}
		l.modern = true
		u.learnEra(nil)
		u.Journal.Eventf("translating for a legacy client, since the server is modern")
		u.welcomed(reply.Body)
	})
}

func (u *Upstream) initializeRefused(reply jsonrpc.Message) {
	if u.options.Required || reply.Code() == jsonrpc.CodeInvalidParams {
		u.answerOpenings(mcp.Initialize, reply)
	}
	u.fail(refusedError(mcp.Initialize, reply))
}

// bridgeToLegacy opens a legacy server for a client that stays modern.
func (u *Upstream) bridgeToLegacy() {
	l := u.life
	l.phase, l.bridge = opening, bridge.ForModernClient(l.send, u.fromServer)
	u.sendOpening(func(reply jsonrpc.Message) {
		switch {
		case l.modern: // the probe was only slow
		case reply.Kind == jsonrpc.Error && l.probing:
		case reply.Kind == jsonrpc.Error:
			u.refusal, u.presumeLegacy = nil, false // the next life probes again
			u.fail(refusedError(mcp.Initialize, reply))
		default:
			u.Journal.Eventf("translating for a modern client, since the server is legacy")
			u.welcomed(reply.Body)
		}
	})
}

func refusedError(method string, reply jsonrpc.Message) error {
	return fmt.Errorf("answered %s with error %d: %s", method, reply.Code(), reply.Body.Get("message").Text())
}

// welcomed takes the live server's answer to the opening.
func (u *Upstream) welcomed(result jsonrpc.Value) {
	l := u.life
	if !l.modern && (l.probing || u.presumeLegacy) {
		u.learnEra(mcp.NoSuchMethod(nil).Body) // it ignored the probe or died of it, and yet works
	}
	u.presumeLegacy = false
	welcome, repairs := catalog.RepairOpening(result.Clone(), u.opening, u.Server.Name)
	if repairs != nil {
		u.Journal.Eventf("repaired the server's opening: %s", strings.Join(repairs, ", "))
	}
	u.welcome, u.welcomeLive, l.phase = welcome, true, welcomed
	u.status.ReadyIn = time.Since(l.started)
	u.recordStart(u.status.ReadyIn)
	if len(u.greets) > 0 && u.opening.Era == mcp.Modern {
		u.learnNow()
	}
	u.answerGreets()
	u.advance()
}
