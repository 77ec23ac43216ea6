package upstream

import (
	"errors"
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream/guard"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// refusals answer the requests that the server did not. Their texts are for a model: which server,
// what state, why, whether anything ran, and what to do about it.
type refusals struct {
	*core
	health *health
}

// notSent answers a request that was not sent because of the server's state, or of obstacle if that is given.
func (r *refusals) notSent(c *call, obstacle string) {
	if obstacle == "" {
		r.refuse(c, r.health.situation(), r.health.cause())
		return
	}
	r.refuse(c, r.health.situation()+": "+obstacle, obstacle)
}

// pastDeadline answers a request that was held for as long as it may be.
func (r *refusals) pastDeadline(c *call) {
	r.refuse(c, r.health.situation(), deadlineCause(r.options.Deadline))
}

func (r *refusals) refuse(c *call, situation, cause string) {
	advice := "Retry shortly or tell the user"
	if r.health.needsUser() {
		advice = "Tell the user"
	}
	r.journal.Eventf("did not send %s: %s", c.method, cause)
	said := fmt.Sprintf("%s. The call was not sent. %s; do not guess its result.", situation, advice)
	r.send(c, journal.Refused, said, r.health.missing(cause))
}

// notTaken answers a request that the server turned away before it could run.
func (r *refusals) notTaken(c *call, err error) {
	missing := r.health.missing(r.quote(err))
	cause := r.health.forModel(missing.Cause)
	said := fmt.Sprintf("MCP server %q did not take this call: it %s. The call was not run. "+
		"Retry shortly or tell the user; do not guess its result.", r.name, cause)
	if errors.Is(err, transport.ErrNeedsLogin) {
		missing.State = server.NeedsLogin
		said = fmt.Sprintf("MCP server %q %s. The call was not run. Tell the user; do not guess its result.", r.name, cause)
	}
	r.journal.Eventf("did not send %s: %s", c.method, missing.Cause)
	r.send(c, journal.Refused, said, missing)
}

// unanswered answers a request that was sent and will get no reply.
func (r *refusals) unanswered(c *call, outcome journal.Outcome, cause string, stateLost bool) {
	said := fmt.Sprintf("MCP server %q did not answer this call: it %s. The outcome is unknown: "+
		"the call may or may not have run, and it was not sent again. ", r.name, r.health.forModel(cause))
	if stateLost {
		said += "The server's state is lost too. "
	}
	said += "Check before you repeat it, or tell the user; do not guess its result."
	r.send(c, outcome, said, r.health.missing(cause))
}

// mustBeTold answers a request that the guard has stopped.
func (r *refusals) mustBeTold(c *call, verdict guard.Verdict) {
	if verdict.StateLost {
		r.journal.Eventf("did not send %s, to tell the model that the server's state is lost", c.method)
		r.send(c, journal.Refused, verdict.Refusal, r.health.missing("restarted, and its state is lost"))
		return
	}
	r.journal.Eventf("did not send a call to %q, to tell the model what has changed since it was listed", c.tool)
	r.journal.RecordCall(c.record(journal.Refused, 0))
	r.answer(c, jsonrpc.NewResult(nil, r.terms.request.Era.Finish(mcp.ToolError(verdict.Refusal))))
}

// withheld answers a call to a tool that the user has switched off.
func (r *refusals) withheld(c *call) {
	said := fmt.Sprintf("Tool %q of MCP server %q is withheld by preheat's --allow or --deny, or by the server's entry. The call was not sent.",
		c.tool, r.name)
	r.answer(c, jsonrpc.NewError(nil, jsonrpc.CodeInvalidParams, said, nil))
}

// send gives a tool call an error that the model will read, and any other request a JSON-RPC one.
func (r *refusals) send(c *call, outcome journal.Outcome, said string, missing server.Missing) {
	if c.method != mcp.CallTool {
		r.answer(c, jsonrpc.NewError(nil, jsonrpc.CodeInternal, said, withMissing(nil, missing).Get(mcp.Meta)))
		return
	}
	r.journal.RecordCall(c.record(outcome, 0))
	r.answer(c, jsonrpc.NewResult(nil, r.terms.request.Era.Finish(withMissing(mcp.ToolError(said), missing))))
}

func withMissing(result jsonrpc.Value, missing server.Missing) jsonrpc.Value {
	missing = missing.ForModel()
	entry := jsonrpc.Object(
		jsonrpc.F("server", jsonrpc.String(missing.Server)),
		jsonrpc.F("state", jsonrpc.String(string(missing.State))),
		jsonrpc.F("cause", jsonrpc.String(missing.Cause)))
	return result.Set(jsonrpc.Array(entry), mcp.Meta, mcp.MetaMissing)
}
