// Package guard keeps a request from running on the strength of something that is no longer true.
//
// A client may have been given instructions and tools from disk, and it believes that the server
// remembers its earlier calls. A [Guard] is told what the client was given and what the live server
// says, and [Guard.Check] compares the two before each request. It has no goroutine, lock or I/O,
// and keeps hashes of requests, never their arguments.
package guard

import (
	"fmt"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A Moment orders requests and refusals. A request that was issued before a refusal cannot be an answer to it.
type Moment int64

// A Request is what a guard needs to know of a client's request.
type Request struct {
	Method string
	Params jsonrpc.Value
	Issued Moment
	Held   time.Duration // how long it has waited for the server
}

// A Verdict says what to do with a request. The zero Verdict means to send it.
type Verdict struct {
	// Refusal is the text for the model, if the request must not be sent.
	Refusal string
	// StateLost means that the refusal is over lost state.
	StateLost bool
	// ToolMissing means that the live list lacks the tool. It may yet come; if not, call [Guard.ToolGone].
	ToolMissing bool
	// Annotate means that the result must go through [Guard.Annotate].
	Annotate bool
}

// A Guard watches over one server in one session.
type Guard struct {
	server string
	clock  Moment

	lostState    *notice
	instructions instructions
	tools        tools
}

// New returns the guard of the server that has this name.
func New(server string) *Guard { return &Guard{server: server} }

// Now returns a moment that is later than all earlier ones.
func (g *Guard) Now() Moment {
	g.clock++
	return g.clock
}

// StateLost notes that a process which had served calls is gone.
func (g *Guard) StateLost() { g.lostState = &notice{} }

// StateLossTold notes that the model was told of the loss in the answer to a call that was in flight.
func (g *Guard) StateLossTold() {
	if g.lostState != nil {
		g.lostState.given()
	}
}

const repeatAdvice = "Until you repeat a call, each different one is refused once like this."

// Check decides about a request that is about to be sent.
func (g *Guard) Check(r Request) Verdict {
	if g.lostState == nil && g.instructions.correction == nil && len(g.tools.doubts) == 0 {
		return Verdict{}
	}
	if !mcp.Lookup(r.Method).UsesState {
		return Verdict{}
	}
	c := check{Guard: g, request: r}
	if r.Method == mcp.CallTool {
		c.tool = r.Params.Get("name").Text()
		c.writes = !g.tools.isReadOnly(c.tool)
		if g.tools.isMissing(c.tool, r.Issued) {
			return Verdict{ToolMissing: true}
		}
	}
	c.checkState()
	if r.Method == mcp.CallTool {
		c.checkDefinition()
		c.checkCorrection(g.tools.descriptionOf(c.tool, g.server, r.Issued))
		c.checkCorrection(g.instructions.correction)
	}
	c.verdict.Refusal = strings.Join(c.refusals, "\n\n")
	return c.verdict
}

// A check gathers all that the model must be told before one request, so that one refusal says it all.
type check struct {
	*Guard
	request Request
	tool    string
	writes  bool

	refusals []string
	verdict  Verdict
}

func (c *check) checkState() {
	if c.lostState == nil {
		return
	}
	admitted := c.lostState.admits(c.request, c.writes, c.Now())
	if c.lostState.read {
		c.lostState = nil
	}
	if admitted {
		return
	}
	c.verdict.StateLost = true
	c.refusals = append(c.refusals, fmt.Sprintf("MCP server %q was stopped or has died since the last call. "+
		"It has been restarted, and its state is lost. Anything it held in memory (a connection, an open page, a selected database) is lost. "+
		"The call was not sent. If it depends on earlier set-up, redo that first and wait until it has run. Then send this call again. %s",
		c.server, repeatAdvice))
}

func (c *check) checkDefinition() {
	current := c.tools.correct(c.tool, c.request, c.Now())
	if current != nil {
		c.refusals = append(c.refusals, fmt.Sprintf("The tool %q of MCP server %q has changed since it was listed. "+
			"The call was not sent. Check it against the current definition, then send it again: %s", c.tool, c.server, current))
	}
}

func (c *check) checkCorrection(due *correction) {
	switch {
	case due == nil || due.read:
	case !c.writes:
		c.verdict.Annotate = c.verdict.Annotate || !due.annotated
	case !due.admits(c.request, true, c.Now()):
		c.refusals = append(c.refusals, "The call was not sent. Read what follows, then send the call again if it still fits. "+
			repeatAdvice+"\n"+due.text)
	}
}

// IsMissing reports whether a call that was issued at this moment is to a tool that the live list lacks.
func (g *Guard) IsMissing(tool string, issued Moment) bool { return g.tools.isMissing(tool, issued) }

// ToolGone returns the refusal of a call to a tool that the server has not listed after all.
func (g *Guard) ToolGone(tool string) string {
	if d := g.tools.doubts[tool]; d != nil && d.goneAt == 0 {
		d.goneAt = g.Now()
	}
	return fmt.Sprintf("MCP server %q no longer has the tool %q. The call was not sent. "+
		"Use another tool or tell the user; do not guess its result.", g.server, tool)
}

// Annotate adds to the result of a read-only tool what the model has yet to be told.
func (g *Guard) Annotate(tool string, issued Moment, result jsonrpc.Value) jsonrpc.Value {
	result = g.tools.descriptionOf(tool, g.server, issued).addTo(result)
	return g.instructions.correction.addTo(result)
}
