package doctor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// checkStart explains a start that went wrong, and reports whether the server came up.
func (t *target) checkStart() bool {
	start := t.start
	unset := t.unset()
	switch {
	case len(unset) > 0 && start.outcome == failed:
		t.reportUnset(Error, append([]string{t.clean("it %v", start.err)}, start.lastOutput...))
		return false
	case slices.ContainsFunc(unset, secret.IsName): // a server often starts without its key, and then fails each call
		t.reportUnset(Error, nil)
	case len(unset) > 0:
		t.reportUnset(Warning, nil)
	}
	switch start.outcome {
	case listed:
		return true
	case untried:
		t.add(NotChecked, Warning, "was not checked: the run ended first").fix("%s, with a longer --timeout if need be", t.command("doctor"))
	case failed:
		t.reportFailure()
	default:
		t.reportSilence()
		t.checkTurnWait()
	}
	return false
}

func (t *target) reportFailure() {
	err := t.start.err
	after := text.Duration(t.start.took)
	lastOutput := t.start.lastOutput
	_, refused := errors.AsType[*inspect.Refusal](err)
	switch {
	case errors.Is(err, transport.ErrNeedsLogin):
		t.reportLogin(err)
	case !refused && strings.Contains(err.Error(), "HTTP 401"): // it takes a key in a header, and no login
		t.add(NeedsLogin, Error, "%v", err).fix("add or renew the credentials %s", t.place())
	case refused:
		t.add(BadHandshake, Error, "%v", err).quoting(lastOutput).fix("do as its message says, or update the server")
	case t.spec.URL != "":
		t.add(Unreachable, Error, "%v", err).fix("check its url, and that the server is running")
	case errors.Is(err, transport.ErrCannotStart):
		t.add(NotFound, Error, "%v", err).fix("install it, or fix the path %s", t.place())
	case errors.Is(err, jsonrpc.ErrSyntax), errors.Is(err, jsonrpc.ErrTooLarge):
		t.add(BadHandshake, Error, "%v", err).quoting(lastOutput).fix("make it write each message as one line of JSON")
	case len(lastOutput) == 0:
		t.add(Exited, Error, "%v after %s, and printed nothing", err, after).fix("check that the command %s is an MCP server on stdio", t.place())
	default:
		t.add(Exited, Error, "%v after %s", err, after).quoting(lastOutput).fix("fix the error above; its command and variables are %s", t.place())
	}
}

func (t *target) reportLogin(err error) {
	login := t.command("login") + " " + text.Word(t.name)
	switch {
	case t.entry == nil:
		t.add(NeedsLogin, Error, "%v", err).fix("sign in with preheat login, then try again")
	case t.fronted() || t.entry.File.Guessed:
		t.add(NeedsLogin, Error, "%v", err).fix("%s", login)
	default:
		t.add(NeedsLogin, Warning, "%v", err).fix("%s may have a login of its own, which preheat cannot see; to check the server, run %s", t.clientName(), login)
	}
}

// place says where the server is defined.
func (t *target) place() string {
	if t.entry == nil {
		return "on the command line"
	}
	return fmt.Sprintf("on line %d of %s", t.entry.Line(), config.Abbreviate(t.entry.File.Path))
}

func (t *target) reportSilence() {
	start := t.start
	waited := text.Duration(start.took)
	switch {
	case start.noise.Misframed:
		t.add(BadHandshake, Error, "answered with something that is not one line of JSON-RPC 2.0").quoting(start.lastOutput).
			fix(`make it write each message as one line, with "jsonrpc":"2.0" and no header`)
	case start.outcome == buffered:
		t.add(BufferedStdout, Error, "answered %s only when its stdin was closed, after %s: its replies sit in a buffer", start.awaited, waited).quoting(start.lastOutput).
			fix("make it end each message with a newline and flush stdout; " +
				"Python does with PYTHONUNBUFFERED=1, which preheat run sets, and a filter in a pipe with a flag such as --line-buffered")
	case start.outcome == late:
		t.add(Slow, Error, "took over %s to answer %s%s", waited, start.awaited, t.pastStartTimeout()).quoting(start.lastOutput).
			fix("%s --timeout 2m, to time it or to see whether it also waits for its stdin to close", t.command("doctor"))
	case start.rushed:
		t.add(NotChecked, Warning, "did not answer in the %s that it had: entries with the same command go one at a time, and others at most %d at once", waited, mostAtOnce).
			quoting(start.lastOutput).fix("%s --timeout 2m", t.command("doctor"))
	case start.outcome == busy:
		t.add(Slow, Error, "had not answered %s after %s, and was still at work%s", start.awaited, waited, t.pastStartTimeout()).
			quoting(start.lastOutput).fix("let it finish once with %s, in case it is installing; then try again, or with --timeout 2m", t.command("warm"))
	default:
		t.add(Stuck, Error, "did not answer %s in %s, and showed no sign of work%s", start.awaited, waited, t.pastStartTimeout()).
			quoting(start.lastOutput).fix("run it by hand to see what it waits for, such as a prompt, a lock or the network; if it is only slow, try --timeout 2m")
	}
}
