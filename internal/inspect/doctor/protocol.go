package doctor

import (
	"cmp"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/text"
)

func (t *target) checkNoise() {
	if t.start.noise.Lines == 0 {
		return
	}
	what := cmp.Or(t.start.noise.First, "(terminal escapes)")
	if t.fronted() {
		t.add(StdoutNoise, Info, "prints other text than messages on stdout, which preheat keeps from the client").
			quoting([]string{"stdout: " + what}).fix("have it print that on stderr")
		return
	}
	t.add(StdoutNoise, Warning, "printed %s of other text on stdout, where a strict client takes only messages", text.Count(t.start.noise.Lines, "line")).
		quoting([]string{"stdout: " + what}).fix("have it print that on stderr, or put preheat in front, which diverts it")
}

// repairable is the severity of a fault that preheat mends on the way.
func (t *target) repairable() Severity {
	if t.fronted() {
		return Info
	}
	return Error
}

func (t *target) checkHandshake() {
	answer := t.start.answer
	const update = "update the server; behind preheat this is repaired"
	if !t.start.tools.Get("tools").IsArray() {
		t.add(BadHandshake, Error, `answers tools/list without an array "tools"`).fix("update the server")
	}
	if !answer.IsObject() {
		t.add(BadHandshake, Error, "answers the handshake with %s, which is not an object", answer).fix("update the server")
		return
	}
	switch capabilities := answer.Get("capabilities"); {
	case !capabilities.IsObject():
		t.add(BadHandshake, t.repairable(), "answers the handshake without capabilities").fix(update)
	case !capabilities.Get("tools").Present() && len(t.tools()) > 0:
		t.add(BadHandshake, Warning, "has %s but does not declare capabilities.tools, so a client may never list them", text.Count(len(t.tools()), "tool")).
			fix("update the server")
	}
	if t.start.era == mcp.Modern {
		if t.client.OnlyInitializes {
			t.add(BadHandshake, t.repairable(), "refuses initialize, the only handshake that %s has", t.clientName()).fix("put preheat in front, which translates")
		}
		return
	}
	if version := answer.Get("protocolVersion"); !mcp.IsLegacyVersion(version.Text()) {
		t.add(BadHandshake, t.repairable(), "answers initialize with protocolVersion %s, which a client will not accept", cmp.Or(string(version), "missing")).fix(update)
	}
	switch info := answer.Get("serverInfo"); {
	case !info.Get("name").IsString():
		t.add(BadHandshake, Error, "answers initialize without serverInfo.name").fix("update the server")
	case !info.Get("version").IsString():
		t.add(BadHandshake, t.repairable(), "answers initialize without serverInfo.version").fix(update)
	}
}
