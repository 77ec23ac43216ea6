package doctor

import (
	"cmp"
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/config/coverage"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// firstTurn is the longest that a client which does not wait for its servers holds the first turn by default.
const firstTurn = time.Second

// pastStartTimeout returns a clause if the client would have given up by now.
func (t *target) pastStartTimeout() string {
	if t.entry == nil || t.entry.StartTimeout() == 0 || t.start.took <= t.entry.StartTimeout() {
		return ""
	}
	return fmt.Sprintf("; %s gives up at %s (%s)", t.clientName(), text.Duration(t.entry.StartTimeout()), t.startSetting())
}

func (t *target) startSetting() string { return cmp.Or(t.client.Start.Key, t.client.Start.Variable) }

func (t *target) checkSpeed() {
	if t.listsFromDisk() {
		t.checkOwnLimits()
		return
	}
	usesUpWait := t.checkTurnWait()
	if !t.checkOwnLimits() && !t.checkStartTimeout() && !usesUpWait {
		t.checkFirstTurn()
	}
	t.checkAlwaysLoad()
}

// listsFromDisk reports whether the client gets the server's tools without waiting for it.
func (t *target) listsFromDisk() bool { return t.warm && !t.spec.Required }

// checkOwnLimits reports whether the start is too slow for the limits of the server's shim.
func (t *target) checkOwnLimits() bool {
	took := t.start.took
	options := t.spec.WithDefaults()
	switch {
	case t.fronted() && took > options.StartTimeout:
		t.add(Slow, Error, "is ready in %s, but preheat stops it at %s", text.Duration(took), text.Duration(options.StartTimeout)).
			fix("give it --start-timeout %v", t.ceiling())
	case t.listsFromDisk() && took > options.Deadline:
		t.add(Slow, Warning, "is ready in %s, but an early call is held for only %s", text.Duration(took), text.Duration(options.Deadline)).
			fix("give it --deadline %v", t.ceiling())
	default:
		return false
	}
	return true
}

// checkStartTimeout reports whether the start is too slow for the client.
func (t *target) checkStartTimeout() bool {
	past := t.pastStartTimeout()
	if past == "" {
		return false
	}
	unit := cmp.Or(t.client.Start.Unit, time.Millisecond)
	t.add(Slow, Error, "is ready in %s%s", text.Duration(t.start.took), past).
		fix("set %s to %d, or %s", t.startSetting(), int64(t.ceiling()/unit), t.speedFix())
	return true
}

func (t *target) ceiling() time.Duration { return server.Ceiling(t.start.took).Round(time.Second) }

// turnWait returns how long the client has been told to hold its first turn for servers, if it has been.
func (t *target) turnWait() (wait time.Duration, set bool) {
	if t.entry == nil || t.entry.Required {
		return 0, false
	}
	return t.entry.File.TurnWait()
}

// checkTurnWait reports whether the server uses up that wait, and so delays every session for nothing.
func (t *target) checkTurnWait() bool {
	wait, set := t.turnWait()
	if !set || wait == 0 || t.start.took <= wait || t.listsFromDisk() {
		return false
	}
	key := t.client.TurnWait.Key
	finding := t.add(UsesUpWait, Warning, "uses up the %s that %s waits for servers (%s), so each first turn is held that long and then leaves without it",
		text.Duration(wait), t.clientName(), key)
	switch {
	case !t.up():
		finding.fix("fix the server, or switch it off")
	case t.fronted():
		finding.fix("%s", t.speedFix())
	case t.coverage.Fix != "":
		finding.fix("%s, to put preheat in front of it", t.coverage.Fix)
	default:
		enough := (t.start.took * 3 / 2).Round(time.Second)
		finding.fix("switch it off, or raise %s to %d; preheat install raises a wait that it has set itself, up to its limit",
			key, int64(enough/t.client.TurnWait.Unit))
	}
	return true
}

func (t *target) checkFirstTurn() {
	ready := text.Duration(t.start.took)
	_, isWaitedFor := t.turnWait()
	switch {
	case t.start.took <= firstTurn, t.coverage.Way == coverage.ByClientCache:
	case isWaitedFor && !t.fronted(): // that is all that can be done for it
		t.add(Slow, Info, "%s holds the first prompt until it is ready", t.clientName()).fix("make it start sooner, or switch it off")
	case isWaitedFor || t.client.WaitsForServers || t.entry != nil && t.entry.Required:
		t.add(Slow, Warning, "is ready in %s, and %s holds the first prompt that long", ready, t.clientName()).fix("%s", t.speedFix())
	default:
		t.add(Slow, Warning, "is ready in %s, so a first prompt can leave without its %s", ready, text.Count(len(t.tools()), "tool")).
			fix("%s", t.speedFix())
	}
}

func (t *target) checkAlwaysLoad() {
	if t.entry == nil || !t.entry.AlwaysLoad {
		return
	}
	severity := Info
	if t.start.took > firstTurn {
		severity = Warning
	}
	t.add(AlwaysLoad, severity, "has alwaysLoad, which does not hold the first prompt until the server is up (it took %s)", text.Duration(t.start.took)).
		fix("%s", t.speedFix())
}

func (t *target) speedFix() string {
	switch {
	case t.spec.Required:
		return "drop required, so that preheat may list its tools from disk"
	case t.fronted():
		return t.command("warm")
	case t.coverage.Fix != "":
		return t.coverage.Fix
	case t.entry == nil || t.spec.URL != "":
		return "start it through preheat run"
	}
	return "make it start sooner; preheat cannot stand in front of it, because " + t.coverage.Reason
}

func (t *target) suggestMode() {
	if t.start.memory == 0 || t.spec.Start == server.Lazy || t.spec.Start.Kept() {
		return
	}
	mode, why := inspect.SuggestMode(t.start.took, t.start.memory)
	set := fmt.Sprintf("preheat set %s --start %s", text.Word(t.spec.Name), mode)
	switch {
	case mode == server.Fresh, mode == server.Lazy && t.spec.Start == server.Auto: // auto defers an unused server by itself
	case t.entry == nil || t.spec.Wrapping.Given(t.spec.Options).Start != "":
		t.add(StartMode, Info, "%s", why).fix("give its preheat run --start %s", mode)
	case t.fronted():
		t.add(StartMode, Info, "%s", why).fix("%s", set)
	case t.coverage.Fix != "":
		t.add(StartMode, Info, "%s", why).fix("%s, and then %s", t.coverage.Fix, set)
	}
}
