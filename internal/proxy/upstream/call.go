package upstream

import (
	"bytes"
	"math"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream/guard"
	"github.com/preheat-mcp/preheat/internal/state/journal"
)

// A call is a request that is owed an answer.
type call struct {
	id     jsonrpc.Value // as the client wrote it; nil if it cannot be cancelled
	idKey  string        // of id, once a cancellation has needed it
	method string
	issued guard.Moment

	edit func(jsonrpc.Message) jsonrpc.Message // changes the answer on its way; may be nil
	then func(jsonrpc.Message)                 // takes the answer in the client's place; may be nil

	own    bool // preheat asks for its own sake, so no answer is owed once the server is gone
	probe  bool // it is a server/discover that no bridge has seen
	resent bool // it came back once as provably not run

	serverID jsonrpc.Value // the id that the server was given
	token    jsonrpc.Value // for progress
	progress float64       // the last value that the client got, if preheat has sent it any
	listener *listener     // if it is a listen that preheat keeps open for the client
	timeout  *timer
	timedOut bool

	// What follows is for the record of tool calls.
	tool        string
	size        int
	held        time.Duration
	sent, heard time.Time
}

func (c *call) key() string {
	if c.idKey == "" {
		c.idKey = c.id.Key()
	}
	return c.idKey
}

// describeToolCall notes what is worth knowing of a call's params. Arguments can be megabytes long,
// so it reads no further than the tool's name unless there is a progress token to find.
func (c *call) describeToolCall(params jsonrpc.Value) {
	c.size = len(params)
	wantsToken := nearEitherEnd(params, `"`+mcp.MetaProgressToken+`"`)
	for name, value := range params.Members() {
		switch {
		case name.Is("name"):
			c.tool = value.Text()
		case name.Is(mcp.Meta):
			c.token = value.Get(mcp.MetaProgressToken).Clone()
			wantsToken = false
		}
		if c.tool != "" && !wantsToken {
			return
		}
	}
}

// findToken looks for the progress token wherever it stands, for a call whose progress must not be missed.
func (c *call) findToken(params jsonrpc.Value) {
	if c.token == nil {
		c.token = params.Get(mcp.Meta, mcp.MetaProgressToken).Clone()
	}
}

// record returns a finished tool call as the journal keeps it.
func (c *call) record(outcome journal.Outcome, resultSize int) journal.Call {
	record := journal.Call{Tool: c.tool, Held: c.held, RequestBytes: c.size, ResultBytes: resultSize, Outcome: outcome}
	if !c.sent.IsZero() {
		record.Took = time.Since(c.sent)
	}
	return record
}

// outcomeOf tells a tool's success from its failure.
func outcomeOf(reply jsonrpc.Message) journal.Outcome {
	if reply.Kind == jsonrpc.Error || nearEitherEnd(reply.Body, `"isError"`) && reply.Body.Get("isError").IsTrue() {
		return journal.Errored
	}
	return journal.Succeeded
}

// nearEitherEnd reports whether a member's name occurs at the start or the end of an object.
// A small member stands before or after the one large one, so this spares a second scan of that.
func nearEitherEnd(object jsonrpc.Value, name string) bool {
	const reach = 4 << 10
	if len(object) <= 2*reach {
		return bytes.Contains(object, []byte(name))
	}
	return bytes.Contains(object[:reach], []byte(name)) || bytes.Contains(object[len(object)-reach:], []byte(name))
}

// Progress must rise with every report. Ours rises in steps so small that a server's own values
// are above it, and pass unchanged. Only one that starts at zero has to be lifted.
const stepsPerUnit = 1e6

// nextProgress returns a value just above the last one that the client got.
func (c *call) nextProgress() jsonrpc.Value {
	c.progress = math.Round(c.progress*stepsPerUnit+1) / stepsPerUnit
	return jsonrpc.Float(c.progress)
}
