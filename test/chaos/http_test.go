//go:build linux

package chaos_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"sync"
	"syscall"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// openHTTP returns a legacy session and a modern client of one HTTP front.
func openHTTP(s *stage) []client {
	config, tools := s.config("both")
	f := s.start(s.command("serve", append(s.flags(), "-c", config, "--no-auth", "--http", "127.0.0.1:0")...))
	var url string
	testkit.Eventually(s.t, "the front listens", func() bool {
		url = regexp.MustCompile(`http://\S+/mcp`).FindString(f.said())
		return url != ""
	})
	legacy := web{
		front: f, url: url, names: tools, version: mcp.LatestLegacy,
		client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers, IdleConnTimeout: time.Minute}},
		stop:   sync.OnceFunc(func() { f.end(func() { _ = f.cmd.Process.Signal(syscall.SIGTERM) }) }),
	}
	modern := legacy
	modern.version = mcp.LatestModern
	handshake(s.t, &legacy, legacy.notify)
	return []client{&legacy, &modern}
}

// A web is a client of the HTTP front.
type web struct {
	front
	client       *http.Client
	url, version string
	session      string
	names        []string
	stop         func()
}

// post returns the whole body of the response.
func (w *web) post(ctx context.Context, m jsonrpc.Message) ([]byte, error) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(m.Bytes()))
	for name, value := range map[string]string{
		"Content-Type": "application/json", "Accept": "application/json, text/event-stream", "Mcp-Protocol-Version": w.version,
		"Mcp-Session-Id": w.session, "Mcp-Method": m.Method, "Mcp-Name": m.Body.Get("name").Text(),
	} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	response, err := w.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if m.Method == mcp.Initialize {
		w.session = response.Header.Get("Mcp-Session-Id")
	}
	return io.ReadAll(pausableReader{response.Body, w.reading})
}

func (w *web) notify(m jsonrpc.Message) {
	if _, err := w.post(context.Background(), m); err != nil {
		w.t.Error(err)
	}
}

func (w *web) request(ctx context.Context, id int64, method string, params jsonrpc.Value) (jsonrpc.Message, bool) {
	if w.version == mcp.LatestModern {
		for key, value := range testkit.Handshake(w.version).Params.Get(mcp.Meta).Members() {
			params = params.Set(value, mcp.Meta, key.Text())
		}
	}
	body, err := w.post(ctx, jsonrpc.NewRequest(jsonrpc.Int(id), method, params))
	if err != nil && ctx.Err() != nil {
		if w.session != "" { // in the modern era, hanging up has said it
			w.notify(mcp.Cancel(jsonrpc.Int(id), "chaos"))
		}
		return jsonrpc.Message{}, false
	}
	var replies []jsonrpc.Message
	for line := range bytes.Lines(body) {
		if m, err := jsonrpc.Parse(bytes.TrimPrefix(line, []byte("data:"))); err == nil && m.IsReply() {
			replies = append(replies, m)
		} else if token := m.Body.Get(mcp.MetaProgressToken); w.session == "" && token != nil && !token.Equal(jsonrpc.Int(id)) {
			w.t.Errorf("request %d got another's progress: %s", id, line)
		}
	}
	if len(replies) != 1 || !replies[0].ID.Equal(jsonrpc.Int(id)) {
		w.t.Errorf("request %d got %.1000q, %v", id, body, err)
		return jsonrpc.Message{}, false
	}
	return replies[0], true
}

func (w *web) tools() []string { return w.names }
func (w *web) rest()           { w.client.CloseIdleConnections() }
func (w *web) close()          { w.stop() }
