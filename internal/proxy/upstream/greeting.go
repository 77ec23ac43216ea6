package upstream

import (
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A greeting is the client's side of the opening. The server's side is in handshake.go.
type greeting struct {
	opened  bool // the client's opening is known, so the server can be booted
	opening handshake.Request
	probe   handshake.Request // the client's server/discover, if it sent one
	greeted bool              // the client has moved on from its opening
	greets  []*call           // openings that wait for the server

	welcome     jsonrpc.Value // the server's answer to the opening, cached or live
	welcomeLive bool
	offered     jsonrpc.Value // the capabilities that the client was told
	refusal     jsonrpc.Value // a legacy server's error for server/discover

	standInTimer *time.Timer
	standingIn   bool // the client waits no longer for a first start
}

func (u *Upstream) initialize(c *call, opening handshake.Request) {
	if u.opening.Era != mcp.Legacy || u.opening.Version() != opening.Version() ||
		!u.opening.Capabilities().Equal(opening.Capabilities()) {
		u.open(opening)
	}
	u.greets = append(u.greets, c)
	u.answerGreets()
}

func (u *Upstream) discover(c *call, m jsonrpc.Message) {
	probe := handshake.RequestOf(m)
	if !u.opened {
		u.probe = probe
		// Some clients probe a process and then kill it, so an answer from disk boots nothing.
		if reply, ok := u.recallDiscover(probe); ok {
			u.answer(c, reply)
			return
		}
		u.open(probe)
	}
	if u.welcome != nil && u.refusal == nil && !handshake.Supports(u.welcome, probe.Version()) {
		u.pass(c, m)
		return
	}
	u.greets = append(u.greets, c)
	u.answerGreets()
}

func (u *Upstream) recallDiscover(probe handshake.Request) (reply jsonrpc.Message, ok bool) {
	if u.liveOnly() {
		return reply, false
	}
	cached, _ := u.Store.Find(u.query(probe, catalog.AnyRoots))
	if cached.Refusal != nil && !u.options.Modern {
		u.refusal = cached.Refusal
		return jsonrpc.Message{Kind: jsonrpc.Error, Body: cached.Refusal}, true
	}
	if !cached.Lists[mcp.Tools].Known() && fallsBack(probe.Client()) {
		legacy := handshake.NewRequest(mcp.LatestLegacy, nil, nil)
		if other, _ := u.Store.Find(u.query(legacy, catalog.AnyRoots)); other.Lists[mcp.Tools].Known() {
			return mcp.NoSuchMethod(nil), true
		}
	}
	if cached.Opening == nil {
		return reply, false
	}
	return jsonrpc.NewResult(nil, mcp.Modern.Unconfirmed(advertise(cached.Opening))), true
}

// fallsBack reports whether a client is known to open the legacy way when discover is refused,
// in whichever version it is given.
func fallsBack(client string) bool { return client == "claude-code" || client == "codex-mcp-client" }

// liveOnly reports whether the catalogue on disk must not be served.
func (u *Upstream) liveOnly() bool { return u.options.Required || u.Checking }

func (u *Upstream) query(opening handshake.Request, roots string) catalog.Query {
	return catalog.Query{Opening: opening, Roots: roots, AnyVersion: fallsBack(opening.Client()) || fallsBack(u.probe.Client())}
}

// open takes the opening that the server is to be booted with, in place of any earlier one.
func (u *Upstream) open(opening handshake.Request) {
	u.opened, u.opening, u.greeted = true, opening, false
	u.welcome, u.welcomeLive, u.offered = nil, false, nil
	u.learner.roots, u.learner.lookup = "", ""
	u.status.Client = opening.Client()
	u.forgetLists()
	if opening.Era == mcp.Modern {
		u.probe = opening
	}
	if opening.Era != 0 && !u.liveOnly() {
		u.recall()
	}
	switch {
	case u.options.Required || u.Checking || u.standInTimer != nil:
	case u.role.Optional:
		u.standingIn = true
	default:
		u.standInTimer = u.after(u.options.StandIn, u.standInLate)
	}
	switch {
	case u.life != nil:
		u.reopen()
	case u.options.Start == server.Lazy && u.catalogued():
		u.publish()
	case u.status.State == server.Idle && u.catalogued():
		u.status.State = server.Starting
		u.bootAfter(u.role.BootDelay)
	case u.status.State != server.Restarting:
		u.demand()
	}
}

// recall reads the opening from disk, and the lists too unless they depend on roots not yet known.
func (u *Upstream) recall() {
	roots := catalog.OwnFolder
	if u.opening.Capabilities().Get("roots").Present() && u.Store.DependsOnRoots() {
		roots = catalog.AnyRoots
	}
	cached, _ := u.Store.Find(u.query(u.opening, roots))
	if u.welcome = cached.Opening; u.opening.Era == mcp.Modern {
		u.refusal = cached.Refusal
	}
	if u.learner.lookup = roots; roots != catalog.AnyRoots {
		u.recallLists(cached)
	}
}

// catalogued reports whether a client can be served without the server.
func (u *Upstream) catalogued() bool {
	return u.welcome != nil && (u.lists[mcp.Tools].known.Known() || !u.declares(mcp.Tools) ||
		u.learner.lookup == catalog.AnyRoots)
}

func (u *Upstream) declares(kind mcp.List) bool {
	return u.welcome.Get("capabilities", kind.Capability()).Present()
}

// answerGreets answers the waiting openings that can be.
func (u *Upstream) answerGreets() {
	u.answerGreetsWith(func(c *call) (jsonrpc.Message, bool) { return u.greetReply(c.method) })
}

// answerOpenings gives all who wait on one of the two openings the server's reply to it.
func (u *Upstream) answerOpenings(method string, reply jsonrpc.Message) {
	u.answerGreetsWith(func(c *call) (jsonrpc.Message, bool) { return reply, c.method == method })
}

func (u *Upstream) answerGreetsWith(replyTo func(*call) (jsonrpc.Message, bool)) {
	u.greets = slices.DeleteFunc(u.greets, func(c *call) bool {
		reply, ok := replyTo(c)
		if ok {
			u.answer(c, reply)
		}
		return ok
	})
}

func (u *Upstream) greetReply(method string) (reply jsonrpc.Message, ok bool) {
	probing, bridging := method == mcp.Discover, u.options.Modern && u.opening.Era == mcp.Modern
	switch {
	case probing && u.refusal != nil && !bridging:
		return jsonrpc.Message{Kind: jsonrpc.Error, Body: u.refusal}, true
	case u.welcome != nil && probing == (u.opening.Era == mcp.Modern):
		return u.offer(u.welcome), true
	case !u.standingIn:
		return reply, false
	case probing && !bridging:
		// Nothing shows that the server is modern, and a refusal promises nothing.
		return jsonrpc.NewError(nil, jsonrpc.CodeMethodNotFound, u.situation(), nil), true
	}
	return u.offer(u.standInWelcome()), true
}

func (u *Upstream) offer(welcome jsonrpc.Value) jsonrpc.Message {
	welcome = advertise(welcome)
	if u.offered = welcome.Get("capabilities"); !u.offered.Get("tools").Present() {
		u.markListed()
	}
	if !u.welcomeLive {
		welcome = u.opening.Era.Unconfirmed(welcome)
	}
	return jsonrpc.NewResult(nil, welcome)
}

// advertise promises list_changed for each list, since a cached one may prove stale.
func advertise(welcome jsonrpc.Value) jsonrpc.Value {
	for kind := range mcp.Templates {
		if declared := welcome.Get("capabilities", kind.Capability()); declared.Present() && !declared.Get("listChanged").IsTrue() {
			welcome = welcome.Set(jsonrpc.True, "capabilities", kind.Capability(), "listChanged")
		}
	}
	return welcome
}

// clientGreeted notes that the client has finished its opening, after which it can be asked things.
func (u *Upstream) clientGreeted() {
	if u.greeted || !u.opened {
		return
	}
	u.greeted = true
	if u.learner.lookup == catalog.AnyRoots {
		u.lookUpRoots()
	}
	u.advance()
}

// Open gives an opening where no client has, and boots the server unless it is lazy.
func (u *Upstream) Open(opening handshake.Request) {
	u.do(func() {
		if !u.opened || !u.greeted && u.opening.Era != opening.Era {
			u.open(opening)
		}
		u.clientGreeted()
	})
}

// HandshakeResult returns the server's answer to the opening, cached or live, or nil if none is known.
func (u *Upstream) HandshakeResult() jsonrpc.Value {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.welcome
}

// KnownLegacy reports whether the catalogue on disk would have this probe refused. It boots nothing.
func (u *Upstream) KnownLegacy(probe handshake.Request) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.opened {
		u.probe = probe
		reply, ok := u.recallDiscover(probe)
		return ok && reply.Kind == jsonrpc.Error
	}
	return u.refusal != nil && !u.options.Modern
}
