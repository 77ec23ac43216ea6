package httpfront

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
)

// params are the members of a request that the front looks at.
type params struct{ meta, name, arguments jsonrpc.Value }

// paramsOf finds them in one pass, as the arguments may be large.
func paramsOf(m jsonrpc.Message) (p params) {
	nameKey := mcp.Lookup(m.Method).Header
	for key, value := range m.Body.Members() {
		switch {
		case key.Is(mcp.Meta):
			p.meta = value
		case key.Is("arguments"):
			p.arguments = value
		case nameKey != "" && key.Is(nameKey):
			p.name = value
		}
	}
	return p
}

// A headerChecker checks that headers say what the body says, so that a proxy that routes or filters
// by them cannot be fooled. It learns which arguments have a header from the tool lists that pass by.
type headerChecker struct {
	tools     mcphttp.Tools
	firstList chan struct{} // closed once the front's own first list has come
}

// learn takes a tool list. A tool with invalid annotations stays in it, for the client to drop.
func (h *headerChecker) learn(list jsonrpc.Value) { h.tools.Learn(list, func(string) {}) }

func (h *headerChecker) check(r *http.Request, method string, p params) error {
	if sent := r.Header[mcphttp.Method]; len(sent) != 1 || sent[0] != method {
		return mismatch(mcphttp.Method, sent)
	}
	if sent := r.Header[mcphttp.Version]; !mcphttp.Agrees(sent, p.meta.Get(mcp.MetaVersion)) {
		return mismatch(mcphttp.Version, sent)
	}
	if sent := r.Header[mcphttp.Name]; p.name != nil && !mcphttp.Agrees(sent, p.name) {
		return mismatch(mcphttp.Name, sent)
	}
	if method != mcp.CallTool {
		return nil
	}
	h.awaitFirstList(r)
	for param, value := range h.tools.Mirrored(p.name, p.arguments) {
		if sent := r.Header[param]; !mcphttp.Agrees(sent, value) {
			return mismatch(param, sent)
		}
	}
	return nil
}

// awaitFirstList holds only a call that has headers for its arguments, since the first list may wait for servers
// that the call does not need.
func (h *headerChecker) awaitFirstList(r *http.Request) {
	for name := range r.Header {
		if strings.HasPrefix(name, mcphttp.Param) {
			select {
			case <-h.firstList:
			case <-r.Context().Done():
			}
			return
		}
	}
}

func mismatch(name string, sent []string) error {
	if len(sent) == 0 {
		return fmt.Errorf("the header %s is missing", name)
	}
	return fmt.Errorf("the header %s does not match the body", name)
}
