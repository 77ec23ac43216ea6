package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// firstTurn is how long the most patient of the clients that do not wait for their servers holds a turn.
const firstTurn = time.Second

// checkStart explains a start that went wrong, and reports whether the server came up.
func (p *patient) checkStart() bool {
	seen, unset := p.seen, p.unset()
	switch {
	case len(unset) > 0 && seen.outcome == failed:
		p.reportUnset(Error, append([]string{p.clean("it %v", seen.err)}, seen.lastWords...))
		return false
	case slices.ContainsFunc(unset, secret.IsName): // a server often starts without its key, and then fails each call
		p.reportUnset(Error, nil)
	case len(unset) > 0:
		p.reportUnset(Warning, nil)
	}
	switch seen.outcome {
	case listed:
		return true
	case untried:
		p.add(NotChecked, Warning, "was not checked: the run ended first").fix("%s, with a longer --timeout if need be", p.command("doctor"))
	case failed:
		p.reportFailure()
	default:
		p.reportSilence()
	}
	return false
}

func (p *patient) reportFailure() {
	err, after, lastWords := p.seen.err, text.Duration(p.seen.took), p.seen.lastWords
	_, refused := errors.AsType[*inspect.Refusal](err)
	switch {
	case errors.Is(err, transport.ErrNeedsLogin):
		p.reportLogin(err)
	case !refused && strings.Contains(err.Error(), "HTTP 401"): // with credentials of the entry's own
		p.add(NeedsLogin, Error, "%v", err).fix("renew the credentials %s", p.place())
	case refused:
		p.add(BadHandshake, Error, "%v", err).quoting(lastWords).fix("do as its message says, or update the server")
	case p.server.URL != "":
		p.add(Unreachable, Error, "%v", err).fix("check its url, and that the server is running")
	case errors.Is(err, transport.ErrCannotStart):
		p.add(NotFound, Error, "%v", err).fix("install it, or mend the path %s", p.place())
	case errors.Is(err, jsonrpc.ErrSyntax), errors.Is(err, jsonrpc.ErrTooLarge):
		p.add(BadHandshake, Error, "%v", err).quoting(lastWords).fix("make it write each message as one line of JSON")
	case len(lastWords) == 0:
		p.add(Exited, Error, "%v after %s, and printed nothing", err, after).fix("check that the command %s is an MCP server on stdio", p.place())
	default:
		p.add(Exited, Error, "%v after %s", err, after).quoting(lastWords).fix("mend what it reports; its command and variables are %s", p.place())
	}
}

func (p *patient) reportLogin(err error) {
	switch login := p.command("login") + " " + text.Word(p.name); {
	case p.entry == nil:
		p.add(NeedsLogin, Error, "%v", err).fix("sign in with preheat login, then try again")
	case p.wrapped() || p.entry.File.Guessed:
		p.add(NeedsLogin, Error, "%v", err).fix("%s", login)
	default:
		p.add(NeedsLogin, Warning, "%v", err).fix("%s may have a login of its own, which preheat cannot see; to check the server, run %s", p.clientName(), login)
	}
}

// place says where the server is defined.
func (p *patient) place() string {
	if p.entry == nil {
		return "on the command line"
	}
	return fmt.Sprintf("on line %d of %s", p.entry.Line(), config.Abbreviate(p.entry.File.Path))
}

func (p *patient) reportSilence() {
	seen, waited := p.seen, text.Duration(p.seen.took)
	switch {
	case slices.ContainsFunc(seen.lastWords, isMisframed):
		p.add(BadHandshake, Error, "answered with something that is not one line of JSON-RPC 2.0").quoting(seen.lastWords).
			fix(`make it write each message as one line, with "jsonrpc":"2.0" and no header`)
	case seen.outcome == buffered:
		p.add(BufferedStdout, Error, "answered %s only when its stdin was closed, after %s: its replies sit in a buffer", seen.awaited, waited).quoting(seen.lastWords).
			fix("make it end each message with a newline and flush stdout; " +
				"Python does with PYTHONUNBUFFERED=1, which preheat run sets, and a filter in a pipe with a flag such as --line-buffered")
	case seen.outcome == late:
		p.add(Slow, Error, "took over %s to answer %s%s", waited, seen.awaited, p.pastStartTimeout()).quoting(seen.lastWords).
			fix("%s --timeout 2m, to time it or to see whether it also waits for its stdin to close", p.command("doctor"))
	case seen.rushed:
		p.add(NotChecked, Warning, "did not answer in the %s that it had: other entries run the same command, and they go one at a time", waited).
			quoting(seen.lastWords).fix("%s --timeout 2m", p.command("doctor"))
	case seen.outcome == busy:
		p.add(Slow, Error, "had not answered %s after %s, and was still at work%s", seen.awaited, waited, p.pastStartTimeout()).
			quoting(seen.lastWords).fix("let it finish once with %s, in case it is installing; then try again, or with --timeout 2m", p.command("warm"))
	default:
		p.add(Stuck, Error, "did not answer %s in %s, and showed no sign of work%s", seen.awaited, waited, p.pastStartTimeout()).
			quoting(seen.lastWords).fix("run it by hand to see what it waits for, such as a prompt, a lock or the network; if it is only slow, try --timeout 2m")
	}
}

// isMisframed reports whether one of a server's last words looks like a reply, or a part of one:
// the end of indented JSON, a header, or a message that is not JSON-RPC 2.0.
func isMisframed(words string) bool {
	line, onStdout := strings.CutPrefix(words, "stdout: ")
	return onStdout && (line == "}" || strings.HasPrefix(line, "Content-Length:") || strings.Contains(line, `"result"`) && strings.Contains(line, `"id"`))
}

// pastStartTimeout returns a clause if the client would have given up by now.
func (p *patient) pastStartTimeout() string {
	if p.entry == nil || p.entry.StartTimeout() == 0 || p.seen.took <= p.entry.StartTimeout() {
		return ""
	}
	return fmt.Sprintf("; %s gives up at %s (%s)", p.clientName(), text.Duration(p.entry.StartTimeout()), p.startSetting())
}

func (p *patient) startSetting() string { return cmp.Or(p.client.Start.Key, p.client.Start.Variable) }

// waitsForServers reports whether the client holds a turn until this server is up.
func (p *patient) waitsForServers() bool {
	return p.client.ID == "gemini-cli" || p.client.ID == "opencode" || p.entry != nil && p.entry.Required
}

func (p *patient) checkSpeed() {
	took, ready, tools := p.seen.took, text.Duration(p.seen.took), text.Count(len(p.tools()), "tool")
	ceiling := server.Ceiling(took).Round(time.Second)
	options := p.server.WithDefaults()
	hidden := p.warm && !options.Required // the client gets its answers from disk
	switch past := p.pastStartTimeout(); {
	case p.wrapped() && took > options.StartTimeout:
		p.add(Slow, Error, "is ready in %s, but preheat stops it at %s", ready, text.Duration(options.StartTimeout)).fix("give it --start-timeout %v", ceiling)
	case hidden && took > options.Deadline:
		p.add(Slow, Warning, "is ready in %s, but an early call is held for only %s", ready, text.Duration(options.Deadline)).fix("give it --deadline %v", ceiling)
	case hidden:
	case past != "":
		unit := cmp.Or(p.client.Start.Unit, time.Millisecond)
		p.add(Slow, Error, "is ready in %s%s", ready, past).fix("set %s to %d, or run %s", p.startSetting(), int64(ceiling/unit), p.speedFix())
	case took <= firstTurn:
	case p.waitsForServers():
		p.add(Slow, Warning, "is ready in %s, and %s holds the first prompt that long", ready, p.clientName()).fix("%s", p.speedFix())
	default:
		p.add(Slow, Warning, "is ready in %s, so a first prompt can leave without its %s", ready, tools).fix("%s", p.speedFix())
	}
	if p.entry != nil && p.entry.AlwaysLoad && !hidden {
		severity := Info
		if took > firstTurn {
			severity = Warning
		}
		p.add(AlwaysLoad, severity, "has alwaysLoad, which does not hold the first prompt until the server is up (it took %s)", ready).fix("%s", p.speedFix())
	}
}

func (p *patient) speedFix() string {
	switch {
	case p.server.Required:
		return "drop required, so that preheat may list its tools from disk"
	case p.wrapped():
		return p.command("warm")
	case p.entry == nil || p.server.URL != "":
		return "start it through preheat run"
	}
	return p.command("install")
}

func (p *patient) checkNoise() {
	if p.seen.noiseLines == 0 {
		return
	}
	what := cmp.Or(p.seen.noise, "(terminal escapes)")
	if p.wrapped() {
		p.add(StdoutNoise, Info, "prints other text than messages on stdout, which preheat keeps from the client").
			quoting([]string{"stdout: " + what}).fix("have it print that on stderr")
		return
	}
	p.add(StdoutNoise, Warning, "printed %s of other text on stdout, where a strict client takes only messages", text.Count(p.seen.noiseLines, "line")).
		quoting([]string{"stdout: " + what}).fix("have it print that on stderr, or put preheat in front, which diverts it")
}

// repairable is the severity of a fault that preheat mends on the way.
func (p *patient) repairable() Severity {
	if p.wrapped() {
		return Info
	}
	return Error
}

func (p *patient) checkHandshake() {
	answer := p.seen.answer
	const mend = "update the server; behind preheat this is repaired"
	if !p.seen.tools.Get("tools").IsArray() {
		p.add(BadHandshake, Error, `answers tools/list without an array "tools"`).fix("update the server")
	}
	if !answer.IsObject() {
		p.add(BadHandshake, Error, "answers its opening with %s, which is not an object", answer).fix("update the server")
		return
	}
	switch capabilities := answer.Get("capabilities"); {
	case !capabilities.IsObject():
		p.add(BadHandshake, p.repairable(), "answers its opening without capabilities").fix(mend)
	case !capabilities.Get("tools").Present() && len(p.tools()) > 0:
		p.add(BadHandshake, Warning, "has %s but does not declare capabilities.tools, so a client may never list them", text.Count(len(p.tools()), "tool")).
			fix("update the server")
	}
	if p.seen.era == mcp.Modern {
		if p.client.ID == "gemini-cli" || p.client.ID == "opencode" {
			p.add(BadHandshake, p.repairable(), "refuses initialize, the only opening that %s has", p.clientName()).fix("put preheat in front, which translates")
		}
		return
	}
	if version := answer.Get("protocolVersion"); !mcp.IsLegacyVersion(version.Text()) {
		p.add(BadHandshake, p.repairable(), "answers initialize with protocolVersion %s, which a client will not accept", cmp.Or(string(version), "missing")).fix(mend)
	}
	switch info := answer.Get("serverInfo"); {
	case !info.Get("name").IsString():
		p.add(BadHandshake, Error, "answers initialize without serverInfo.name").fix("update the server")
	case !info.Get("version").IsString():
		p.add(BadHandshake, p.repairable(), "answers initialize without serverInfo.version").fix(mend)
	}
}
