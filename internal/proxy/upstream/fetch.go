package upstream

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
)

// Past any of these, a list other than the tools is long. It is then neither held nor stored, and
// the client pages through it as it would without preheat. The tools must be whole, for the guard.
const (
	shortListPages = 20
	shortListBytes = 4 << 20
	shortListTime  = time.Second
)

// A fetch is one reading of all pages of a list from the live server.
type fetch struct {
	calls *calls
	kind  mcp.List
	// done takes the outcome. The fetch can then be begun again.
	done func(*fetch, fetchOutcome)

	pages     mcp.Pages
	page      *call // the request under way; nil while the fetch is paused
	firstPage time.Time

	waiters    []*call // clients' requests that this fetch is to answer
	waitLimit  *timer
	beforeCall bool // it began before the process's first call
	overtaken  bool // the list has changed since it began
}

// A fetchOutcome is a whole list, the first page of a long one, or the server's error.
type fetchOutcome struct {
	catalog.Answer
	long bool
	// failed means an error that may pass. Not having the list at all is an answer.
	failed bool
}

// begin reads the list from its first page.
func (f *fetch) begin() {
	f.pages = mcp.Pages{List: f.kind}
	if f.kind != mcp.Tools {
		f.pages.PageLimit = shortListPages
		f.pages.ByteLimit = shortListBytes
	}
	f.overtaken = false
	f.beforeCall = !f.calls.instance.sentToolCall
	f.askForPage(nil)
}

func (f *fetch) askForPage(cursor jsonrpc.Value) {
	params := f.calls.terms.request.BareParams().Set(cursor, "cursor")
	f.page = f.calls.ask(f.kind.Method(), params, func(reply jsonrpc.Message) {
		f.page = nil
		f.takePage(cursor, reply)
	})
}

func (f *fetch) takePage(cursor jsonrpc.Value, reply jsonrpc.Message) {
	if cursor == nil {
		f.firstPage = time.Now()
	}
	if reply.Kind == jsonrpc.Error {
		f.takeError(cursor, reply)
		return
	}
	next, err := f.pages.Add(reply.Body)
	slow := next != nil && time.Since(f.firstPage) > shortListTime
	switch {
	case f.kind != mcp.Tools && (err != nil || slow):
		f.done(f, fetchOutcome{Answer: catalog.Answer{Body: f.pages.First()}, long: true})
	case err != nil:
		refusal := jsonrpc.NewError(nil, jsonrpc.CodeInternal, err.Error(), nil)
		f.done(f, fetchOutcome{Answer: catalog.Answer{Body: refusal.Body, IsError: true}, failed: true})
	case next != nil:
		f.askForPage(next)
	default:
		f.done(f, fetchOutcome{Answer: catalog.Answer{Body: f.pages.Result()}})
	}
}

func (f *fetch) takeError(cursor jsonrpc.Value, reply jsonrpc.Message) {
	if cursor.Is("") {
		// Some servers end a list with this cursor, and refuse it when it is followed.
		f.done(f, fetchOutcome{Answer: catalog.Answer{Body: f.pages.Result()}})
		return
	}
	failed := reply.Code() != jsonrpc.CodeMethodNotFound || cursor != nil
	f.done(f, fetchOutcome{Answer: catalog.Answer{Body: reply.Body.Clone(), IsError: true}, failed: failed})
}
