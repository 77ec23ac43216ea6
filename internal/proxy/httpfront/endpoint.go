package httpfront

import (
	"bytes"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
)

const (
	typeJSON   = "application/json"
	typeEvents = mcphttp.MediaType
)

const (
	// keptBuffer is the largest buffer that is worth keeping for the next request.
	keptBuffer = 2 << 20
	// trustedLength is how much memory a body gets on the word of its Content-Length. More is taken only as it arrives.
	trustedLength = 64 << 10
)

var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (f *Front) serveMCP(w http.ResponseWriter, r *http.Request) {
	hasSession := r.Header.Get(mcphttp.Session) != ""
	switch {
	case r.Method == http.MethodPost:
		f.post(w, r)
	case r.Method == http.MethodGet && hasSession:
		f.sessions.serve(w, r, nil, func(c *client) { c.listen(w, r) })
	case r.Method == http.MethodDelete && hasSession:
		f.sessions.serve(w, r, nil, func(c *client) { c.leave(w) })
	default:
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, nil, "without a session, /mcp takes only POST")
	}
}

func (f *Front) post(w http.ResponseWriter, r *http.Request) {
	body := bodies.Get().(*bytes.Buffer)
	defer recycle(body)
	m, ok := readMessage(w, r, body)
	if !ok {
		return
	}
	version := r.Header.Get(mcphttp.Version)
	hasSession := r.Header.Get(mcphttp.Session) != ""
	legacyHeader := version == "" || mcp.IsLegacyVersion(version)
	switch {
	case hasSession && legacyHeader && m.Method != mcp.Initialize:
		f.sessions.serve(w, r, m.ID, func(c *client) { c.post(w, r, m) })
	case m.Method == mcp.Initialize && m.Kind == jsonrpc.Request && m.Body.Get(mcp.Meta, mcp.MetaVersion) == nil:
		go f.pool.restIfUnusable()
		f.sessions.begin(w, r, m)
	case hasSession && !legacyHeader && handshake.RequestOf(m).Era != mcp.Modern:
		refuse(w, http.StatusBadRequest, m.ID, "in a session, "+mcphttp.Version+" must be the version that initialize gave")
	case !legacyHeader || handshake.RequestOf(m).Era == mcp.Modern:
		f.postModern(w, r, m)
	default:
		refuse(w, http.StatusBadRequest, m.ID, "send initialize first, and then its "+mcphttp.Session+" with every request")
	}
}

func recycle(body *bytes.Buffer) {
	if body.Cap() <= keptBuffer {
		body.Reset()
		bodies.Put(body)
	}
}

// readMessage returns the message of a POST, which points into body, or refuses the request.
func readMessage(w http.ResponseWriter, r *http.Request, body *bytes.Buffer) (m jsonrpc.Message, ok bool) {
	kind, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";")
	switch {
	case !strings.EqualFold(strings.TrimSpace(kind), typeJSON):
		refuse(w, http.StatusUnsupportedMediaType, nil, "Content-Type must be "+typeJSON)
		return m, false
	case !accepts(r, typeJSON) || !accepts(r, typeEvents):
		refuse(w, http.StatusNotAcceptable, nil, "Accept must list both "+typeJSON+" and "+typeEvents)
		return m, false
	}
	var err error
	if r.ContentLength <= jsonrpc.MaxMessage {
		body.Grow(int(min(max(r.ContentLength, 0), trustedLength)) + bytes.MinRead)
		_, err = body.ReadFrom(http.MaxBytesReader(w, r.Body, jsonrpc.MaxMessage))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge || r.ContentLength > jsonrpc.MaxMessage {
		refuse(w, http.StatusRequestEntityTooLarge, nil, "the body is "+jsonrpc.ErrTooLarge.Error())
		return m, false
	}
	line := bytes.TrimPrefix(body.Bytes(), []byte("\ufeff"))
	if err == nil {
		m, err = jsonrpc.Parse(line)
	}
	if err != nil {
		code := int64(jsonrpc.CodeParse)
		if errors.Is(err, jsonrpc.ErrEnvelope) {
			code = jsonrpc.CodeInvalidRequest
		}
		id, _ := jsonrpc.BadLine{Line: line}.Salvage()
		writeMessage(w, http.StatusBadRequest, jsonrpc.NewError(id, code, "cannot read the body: "+err.Error(), nil))
		return m, false
	}
	flatten(line)
	return m, true
}

// flatten makes valid JSON one line, in place. A line break in it can only be white space.
func flatten(json []byte) {
	for _, lineBreak := range []byte{'\n', '\r'} {
		rest := json
		for i := bytes.IndexByte(rest, lineBreak); i >= 0; i = bytes.IndexByte(rest, lineBreak) {
			rest[i] = ' '
			rest = rest[i+1:]
		}
	}
}

func accepts(r *http.Request, kind string) bool {
	for _, accept := range r.Header["Accept"] {
		if strings.Contains(accept, kind) || strings.Contains(accept, "*/*") {
			return true
		}
	}
	return len(r.Header["Accept"]) == 0
}

// refuse answers a request that goes no further. The id may be nil.
func refuse(w http.ResponseWriter, status int, id jsonrpc.Value, why string) {
	writeMessage(w, status, jsonrpc.NewError(id, jsonrpc.CodeInvalidRequest, why, nil))
}

func writeMessage(w http.ResponseWriter, status int, m jsonrpc.Message) {
	writeJSON(w, status, m.Bytes())
}

func writeText(w http.ResponseWriter, status int, line string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = w.Write([]byte(line + "\n"))
}
