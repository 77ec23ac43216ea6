package upstream

import (
	"fmt"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/catalog"
	"github.com/preheat-mcp/preheat/internal/era"
	"github.com/preheat-mcp/preheat/internal/health"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/spec"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// ProbePatience is how long silence may last before it is taken as a legacy server's answer to discover.
const ProbePatience = 3 * time.Second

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
	case u.opening.Era == protocol.Legacy:
		u.sendOpening(u.initializeAnswered)
	case (u.greeted || u.options.Start == spec.Shared && u.wantsBridge()) && (u.refusal != nil || u.presumeLegacy):
		u.bridgeToLegacy()
	default:
		l.probing = true
		l.probeID = u.sendOpening(u.probeAnswered)
		u.advance()
	}
}

func (u *Upstream) sendOpening(then func(wire.Message)) int64 {
	request := u.opening.Request(nil)
	return u.ask(request.Method, request.Body, then)
}

// reopen carries a running life over to a new opening. Only a process that has accepted none can
// take it, since the first one fixes its era and what it believes of the client.
func (u *Upstream) reopen() {
	l := u.life
	if (l.probing || l.phase == refused) && l.bridge == nil && u.options.Start != spec.Shared {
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
	case l.phase == refused && u.wantsBridge() && u.options.Start == spec.Shared && u.refusal != nil:
		u.replace() // to join the process that legacy sessions have, rather than keep a second one
	case l.phase == refused && u.wantsBridge():
		u.bridgeToLegacy()
	case l.phase == opening && l.probing && u.wantsBridge() && u.welcome == nil:
		u.afterIn(l, ProbePatience, func() {
			if l.phase == opening && l.probing && l.bridge == nil && u.wantsBridge() {
				u.bridgeToLegacy()
			}
		})
	case l.phase == welcomed && (u.greeted || u.opening.Era == protocol.Modern):
		if u.opening.Era == protocol.Legacy {
			l.write(wire.NewNotification(protocol.Initialized, nil))
		}
		l.phase = confirming
		u.replaySetup()
		u.confirmLists()
	}
}

// wantsBridge reports whether the client stays modern whatever the server is.
func (u *Upstream) wantsBridge() bool {
	return u.opening.Era == protocol.Modern && (u.greeted || u.options.Modern)
}

func (u *Upstream) probeAnswered(reply wire.Message) {
	l, modern := u.life, protocol.IsModernAnswer(reply)
	l.probing, l.modern = false, modern
	switch {
	case !modern:
		if reply.Kind != wire.Error {
			reply = protocol.NoSuchMethod(nil)
		}
		if l.phase == opening && u.opening.Era == protocol.Modern && l.bridge == nil {
			l.phase = refused
		}
		u.learnEra(reply.Body.Clone())
		u.answerGreets()
		u.advance()
	case u.opening.Era == protocol.Legacy || l.phase != opening:
		// The client has given up on its probe. A modern opening with no lists behind it would
		// only cost the next session its first turn, so none is stored.
		u.learnEra(nil)
		u.answerOpenings(protocol.Discover, reply)
	case reply.Kind == wire.Error && len(u.greets) > 0:
		// The server is modern and wants another version, which the client may now ask for.
		u.answerOpenings(protocol.Discover, reply)
		u.opened = false
		u.retire()
		u.setState(health.Idle)
	case reply.Kind == wire.Error:
		u.fail(refusedError(protocol.Discover, reply))
	default:
		l.bridge, u.refusal = nil, nil
		u.welcomed(reply.Body)
	}
}

func (u *Upstream) initializeAnswered(reply wire.Message) {
	l := u.life
	switch {
	case reply.Kind == wire.Result:
		u.welcomed(reply.Body)
	case l.probeID != 0 && (!l.modern || reply.Code() == wire.CodeInternal):
		// The probe may have fixed the process's era. A new one will see initialize first.
		u.replace()
	case u.refusal != nil && reply.Code() != wire.CodeMethodNotFound && reply.Code() != protocol.CodeUnsupportedVersion:
		u.initializeRefused(reply)
	default:
		u.bridgeToModern(reply.Clone())
	}
}

// bridgeToModern tries whether a server that refused initialize is a modern one.
func (u *Upstream) bridgeToModern(refusal wire.Message) {
	l := u.life
	l.bridge = era.ForLegacyClient(l.send, u.fromServer)
	giveUp := u.afterIn(l, ProbePatience, func() { u.initializeRefused(refusal) })
	u.sendOpening(func(reply wire.Message) {
		if giveUp.Stop(); reply.Kind == wire.Error {
			u.initializeRefused(refusal)
			return
		}
		l.modern = true
		u.learnEra(nil)
		u.Journal.Eventf("translating for a legacy client, since the server is modern")
		u.welcomed(reply.Body)
	})
}

func (u *Upstream) initializeRefused(reply wire.Message) {
	if u.options.Required || reply.Code() == wire.CodeInvalidParams {
		u.answerOpenings(protocol.Initialize, reply)
	}
	u.fail(refusedError(protocol.Initialize, reply))
}

// bridgeToLegacy opens a legacy server for a client that stays modern.
func (u *Upstream) bridgeToLegacy() {
	l := u.life
	l.phase, l.bridge = opening, era.ForModernClient(l.send, u.fromServer)
	u.sendOpening(func(reply wire.Message) {
		switch {
		case l.modern: // the probe was only slow
		case reply.Kind == wire.Error && l.probing:
		case reply.Kind == wire.Error:
			u.refusal, u.presumeLegacy = nil, false // the next life probes again
			u.fail(refusedError(protocol.Initialize, reply))
		default:
			u.Journal.Eventf("translating for a modern client, since the server is legacy")
			u.welcomed(reply.Body)
		}
	})
}

func refusedError(method string, reply wire.Message) error {
	return fmt.Errorf("answered %s with error %d: %s", method, reply.Code(), reply.Body.Get("message").Text())
}

// welcomed takes the live server's answer to the opening.
func (u *Upstream) welcomed(result wire.Value) {
	l := u.life
	if !l.modern && (l.probing || u.presumeLegacy) {
		u.learnEra(protocol.NoSuchMethod(nil).Body) // it ignored the probe or died of it, and yet works
	}
	u.presumeLegacy = false
	welcome, repairs := catalog.RepairOpening(result.Clone(), u.opening, u.Server.Name)
	if repairs != nil {
		u.Journal.Eventf("repaired the server's opening: %s", strings.Join(repairs, ", "))
	}
	u.welcome, u.welcomeLive, l.phase = welcome, true, welcomed
	u.status.ReadyIn = time.Since(l.started)
	u.recordStart(u.status.ReadyIn)
	if len(u.greets) > 0 && u.opening.Era == protocol.Modern {
		u.learnNow()
	}
	u.answerGreets()
	u.advance()
}
