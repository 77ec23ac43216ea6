package remote

import (
	"errors"
	"net/http"
	"strconv"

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
	if reply, _ := refused.reply(); reply.Code() != mcp.CodeHeaderMismatch || c.relist(x) != nil {
		return err
	}
	return c.postAndRead(x)
}

// relist fetches the tools on behalf of a call.
func (c *conn) relist(call *exchange) error {
	params := handshake.RequestOf(call.Message).BareParams()
	pages := mcp.Pages{List: mcp.Tools}
	for cursor := jsonrpc.Value(nil); ; {
		id := jsonrpc.String("preheat-tools-" + strconv.Itoa(call.order))
		x := newExchange(call.ctx, jsonrpc.NewRequest(id, mcp.Tools.Method(), params.Set(cursor, "cursor")))
		var page jsonrpc.Value
		response, err := c.submit(x)
		if err == nil {
			err = c.read(x, response, func(m jsonrpc.Message) {
				if m.Kind == jsonrpc.Result {
					page = c.tools.Learn(m.Body, c.warn)
					x.settled.open()
				}
			})
		}
		if x.cancel(); err != nil {
			return err
		}
		if cursor, err = pages.Add(page); cursor == nil {
			return err
		}
	}
}
