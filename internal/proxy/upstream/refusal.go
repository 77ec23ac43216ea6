package upstream

import (
	"cmp"
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// The texts in this file are for a model: which server, what state, why, whether anything ran,
// and what to do about it.

const lostState = "Anything it held in memory (a connection, an open page, a selected database) is lost"

// refuse answers a request that was not sent.
func (u *Upstream) refuse(c *call, cause string) {
	said := u.situation()
	if cause != u.cause() && cause != deadlineCause(u.options.Deadline) {
		said += ": " + cause
	}
	advice := "Retry shortly or tell the user"
	if state := u.status.State; state == server.Failed || state == server.NeedsLogin || state == server.Stopped {
		advice = "Tell the user"
	}
	u.Journal.Eventf("did not send %s: %s", c.method, cause)
	u.answerMissing(c, fmt.Sprintf("%s. The call was not sent. %s; do not guess its result.", said, advice), cause)
}

// loseCall answers a request that was sent and will get no reply.
func (u *Upstream) loseCall(c *call, cause string, stateLost bool) {
	said := fmt.Sprintf("MCP server %q did not answer this call: it %s. The outcome is unknown: "+
		"the call may or may not have run, and it was not sent again. ", u.Server.Name, cause)
	if stateLost {
		said += "The server's state is lost too. "
	}
	u.answerMissing(c, said+"Check before you repeat it, or tell the user; do not guess its result.", cause)
}

func (u *Upstream) refuseLostState(c *call) {
	u.answerMissing(c, fmt.Sprintf("MCP server %q was stopped or has died since the last call. It has been restarted, and its state is lost. %s. "+
		"The call was not sent. Redo any set-up that it depends on, then send it again.", u.Server.Name, lostState),
		"restarted, and its state is lost")
}

// refuseStale answers a call that was made against a definition that has since changed.
func (u *Upstream) refuseStale(c *call, m jsonrpc.Message) (tool string, refused bool) {
	if len(u.stale) == 0 || c.method != mcp.CallTool {
		return "", false
	}
	tool = m.Body.Get("name").Text()
	current, stale := u.stale[tool]
	if !stale {
		return "", false
	}
	said := fmt.Sprintf("MCP server %q no longer has the tool %q. The call was not sent. "+
		"Use another tool or tell the user; do not guess its result.", u.Server.Name, tool)
	if current != nil {
		said = fmt.Sprintf("The tool %q of MCP server %q has changed since it was listed. The call was not sent. "+
			"Check it against the current definition, then send it again: %s", tool, u.Server.Name, current)
	}
	u.Journal.Eventf("did not send a call to %q, whose definition has changed", tool)
	u.answer(c, jsonrpc.NewResult(nil, u.opening.Era.Finish(mcp.ToolError(u.Secrets.Redact(said)))))
	return tool, true
}

func (u *Upstream) answerMissing(c *call, said, cause string) {
	u.answerWith(c, said, u.missing(cause))
}

// answerWith gives a tool call an error that the model will read, and any other request a JSON-RPC one.
func (u *Upstream) answerWith(c *call, said string, missing server.Missing) {
	if c.method == mcp.CallTool {
		u.answer(c, jsonrpc.NewResult(nil, u.opening.Era.Finish(withMissing(mcp.ToolError(said), missing))))
	} else {
		u.answer(c, jsonrpc.NewError(nil, jsonrpc.CodeInternal, said, withMissing(nil, missing).Get(mcp.Meta)))
	}
}

func withMissing(result jsonrpc.Value, m server.Missing) jsonrpc.Value {
	entry := jsonrpc.Object(
		jsonrpc.F("server", jsonrpc.String(m.Server)), jsonrpc.F("state", jsonrpc.String(string(m.State))), jsonrpc.F("cause", jsonrpc.String(m.Cause)))
	return result.Set(jsonrpc.Array(entry), mcp.Meta, mcp.MetaMissing)
}

func (u *Upstream) missing(cause string) server.Missing {
	return server.Missing{Server: u.Server.Name, State: u.status.State, Cause: cause}
}

// cause says why the server is in its present state.
func (u *Upstream) cause() string {
	switch u.status.State {
	case server.Stopped:
		return "the session has ended"
	case server.Idle:
		return "is not running, and starts when it is called"
	case server.Ready:
		return cmp.Or(u.lists[mcp.Tools].problem, "has not listed its tools yet")
	case server.Starting:
		return "has not answered yet"
	default:
		return cmp.Or(u.status.Cause, "has not answered yet")
	}
}

// situation words the server's present state, without a full stop.
func (u *Upstream) situation() string {
	srv := fmt.Sprintf("MCP server %q", u.Server.Name)
	switch u.status.State {
	case server.Starting:
		return srv + " is still starting" + u.howLong()
	case server.Stuck:
		return fmt.Sprintf("%s looks stuck%s: it %s", srv, u.howLong(), u.cause())
	case server.Restarting:
		return fmt.Sprintf("%s is restarting: it %s", srv, u.cause())
	case server.Failed:
		return fmt.Sprintf("%s has failed: it %s", srv, u.cause())
	case server.Ready:
		if u.usable() {
			return srv + " is ready"
		}
		return srv + " is running, but " + u.cause()
	case server.NeedsLogin:
		return srv + " " + u.cause()
	default:
		return fmt.Sprintf("%s is %s", srv, u.status.State)
	}
}

func (u *Upstream) howLong() string {
	if u.life == nil {
		return ""
	}
	said := " after " + text.Duration(time.Since(u.life.started))
	if starts := u.history(); len(starts) > 0 {
		said += fmt.Sprintf(" (usually %s)", text.Duration(starts[len(starts)/2]))
	}
	return said
}
