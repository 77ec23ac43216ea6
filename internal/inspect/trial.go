// Package inspect starts a real server once and watches it, with a small MCP client of its own.
//
// Start with [NewTrial]. A trial never reads or writes a catalogue, and the text it hands out is
// redacted and safe to show.
package inspect

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// Direct gives the way to the real server, with no cache and no keeper between.
type Direct func(server.Spec, transport.Output) transport.Dialer

// IsCached reports whether s is itself a preheat, so that a trial might time its cache.
func IsCached(s server.Spec) bool { return config.StartsPreheat(s) }

// A Trial is one run of a server. One goroutine takes it through Connect, List and Call;
// any other may look at it or Close it meanwhile.
type Trial struct {
	// Answer is the server's result of the handshake, once Connect has succeeded.
	Answer jsonrpc.Value
	// LastMethod, if set before Connect, names the request after which the server's input is closed.
	LastMethod string

	dial    transport.Dialer
	secrets *secret.Set
	output  output
	client  *Client

	mu     sync.Mutex
	link   transport.Link
	closed bool
}

// NewTrial prepares a trial. The caller must Close it.
func NewTrial(direct Direct, s server.Spec) *Trial {
	t := &Trial{secrets: s.Secrets()}
	t.dial = direct(s, &t.output)
	return t
}

// Connect starts the server and returns the time from the spawn to the end of its handshake.
func (t *Trial) Connect(ctx context.Context) (took time.Duration, err error) {
	began := time.Now()
	t.client, err = Dial(ctx, t.dialAndKeep, OwnHandshake(mcp.Legacy))
	if err == nil {
		t.Answer, err = t.client.Open(ctx)
	}
	return time.Since(began), err
}

// dialAndKeep notes the link, so that another goroutine can look at the server or end it.
func (t *Trial) dialAndKeep(ctx context.Context, request handshake.Request) (transport.Link, error) {
	link, err := t.dial(ctx, request)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.link = link
	if t.closed {
		go link.Close()
	}
	if t.LastMethod != "" {
		return inputCloser{link, t.LastMethod}, nil
	}
	return link, nil
}

// An inputCloser is a link that closes the server's input after a request for one method.
type inputCloser struct {
	transport.Link
	after string
}

func (c inputCloser) Send(m jsonrpc.Message) {
	c.Link.Send(m)
	if m.Method == c.after {
		c.CloseInput()
	}
}

// Era returns the era in which the server answered.
func (t *Trial) Era() mcp.Era { return t.client.Handshake().Era }

// List returns the result of tools/list, all pages in one. A server that declares no tools may refuse it.
func (t *Trial) List(ctx context.Context) (result jsonrpc.Value, took time.Duration, err error) {
	began := time.Now()
	result, err = t.client.List(ctx, mcp.Tools)
	took = time.Since(began)
	if _, refused := errors.AsType[*Refusal](err); refused && !t.Answer.Get("capabilities", "tools").Present() {
		return mcp.Tools.Result(), took, nil
	}
	return result, took, err
}

// Call calls a tool. Its result may have isError set.
func (t *Trial) Call(ctx context.Context, tool string, arguments jsonrpc.Value) (result jsonrpc.Value, took time.Duration, err error) {
	began := time.Now()
	result, err = t.client.Call(ctx, tool, arguments)
	return result, time.Since(began), err
}

func (t *Trial) current() transport.Link {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.link
}

// Vitals looks at the server now.
func (t *Trial) Vitals() transport.Vitals {
	if link := t.current(); link != nil {
		return link.Vitals()
	}
	return transport.Vitals{}
}

// Memory returns the bytes that the server's processes use, or zero for a remote one.
func (t *Trial) Memory() int64 { return proc.Memory(t.Vitals().PID) }

// Close closes the server's input, then ends it, and returns once it is gone.
func (t *Trial) Close() {
	t.mu.Lock()
	t.closed = true
	t.mu.Unlock()
	if link := t.current(); link != nil {
		link.Close()
	}
}

// longestText bounds what is quoted from a server.
const longestText = 400

// Clean makes text from the server, or about it, fit to show.
func (t *Trial) Clean(s string) string { return Clean(t.secrets, s, longestText) }

// Clean makes s one redacted line of about limit bytes at most.
func Clean(secrets *secret.Set, s string, limit int) string {
	return text.Clip(secrets.Line(s), limit)
}

// ServerInfo returns the server's own account of itself, with any secret redacted.
func (t *Trial) ServerInfo() jsonrpc.Value {
	info := handshake.ServerInfo(t.Answer)
	if !t.secrets.Holds(info) {
		return info
	}
	if redacted := jsonrpc.Value(t.secrets.Redact(string(info))); jsonrpc.Valid(redacted) {
		return redacted
	}
	return jsonrpc.String(secret.Mark)
}

// Exited reports whether err is the end of the server's process.
func Exited(err error) bool {
	_, exited := errors.AsType[*transport.ExitError](err)
	return exited
}
