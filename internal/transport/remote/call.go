package remote

import (
	"errors"
	"net/http"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// call posts a tool call. If the server misses a header, the tool has changed since it was listed:
// the call did not run, and goes once more with the headers that the tool now wants.
func (c *conn) call(x *exchange) error {
	err := c.postAndRead(x)
	refused, ok := errors.AsType[*statusError](err)
	if _, broken := errors.AsType[replyError](err); !ok || broken || !x.modern || refused.status != http.StatusBadRequest {
		return err
	}
	if reply, _ := refused.reply(); reply.Code() != mcp.CodeHeaderMismatch {
		return err
	}
	if listErr := c.relist(x); listErr != nil {
		return err
	}
	return c.postAndRead(x)
}

// relist fetches the tools on behalf of a call.
func (c *conn) relist(call *exchange) error {
	params := handshake.RequestOf(call.Message).BareParams()
	pages := mcp.Pages{List: mcp.Tools}
	var cursor jsonrpc.Value
	for {
		page, err := c.fetchTools(call, params.Set(cursor, "cursor"))
		if err != nil {
			return err
		}
		cursor, err = pages.Add(page)
		if cursor == nil {
			return err
		}
	}
}

// fetchTools fetches one page, and learns from it which headers its tools want.
func (c *conn) fetchTools(call *exchange, params jsonrpc.Value) (page jsonrpc.Value, err error) {
	id := jsonrpc.String("preheat-tools-" + call.ID.Key())
	x := newExchange(call.ctx, jsonrpc.NewRequest(id, mcp.Tools.Method(), params))
	defer x.cancel()
	response, err := c.submit(x)
	if err != nil {
		return nil, err
	}
	err = c.read(x, response, func(m jsonrpc.Message) {
		if m.Kind == jsonrpc.Result {
			page = c.tools.Learn(m.Body, c.warn)
			x.settled.open()
		}
	})
	return page, err
}
