package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// httpRows compares preheat, in front of an instant stdio mock, with a server that needs no gateway:
// direct is the Go SDK's own HTTP server, and the floor is a bare HTTP relay in front of the same mock.
// Each legacy client of preheat has a process of its own, as each client of the relay does.
func httpRows(l *lab) {
	const token = "bench"
	l.env = append(l.env, "PREHEAT_TOKEN="+token)
	compile := exec.CommandContext(l.ctx, "go", "build", "-trimpath", "-buildvcs=false", "-o", l.dir, "./bench/sdkserver")
	compile.Dir, compile.Env, compile.Stderr = l.root, append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	check(compile.Run())
	mock := l.mock("echo", "--era", "both")
	gateway := l.serveHTTP(l.preheat, "serve", "--bare", "--http", "0", "-c", l.config(mock))

	for _, era := range []mcp.Era{mcp.Modern, mcp.Legacy} {
		name := map[mcp.Era]string{mcp.Modern: "modern", mcp.Legacy: "legacy"}[era]
		sdk := l.serveHTTP(filepath.Join(l.dir, "sdkserver"), name)
		tuned := l.serveHTTP(filepath.Join(l.dir, "sdkserver"), name, "tuned")
		relay := l.serveHTTP(append([]string{l.httpRelay}, mock.Command...)...)
		for _, clients := range []int{1, 100} {
			load := func(address string) trial { return l.loading(address, token, era, clients) }
			m := l.interleave(9, load(sdk), load(tuned), load(relay), load(gateway))
			r := row{Name: fmt.Sprintf("calls over HTTP, %s, %d at a time", name, clients), Unit: perSecond, Direct: m[0], Floor: m[2], Preheat: m[3]}
			l.report(r.atLeast(2*r.Direct, "2 × the Go SDK's HTTP server"))
			l.report(row{Name: "beside the SDK's server when tuned", Unit: perSecond, Direct: m[1], Preheat: m[3]})
		}
	}
}

// serveHTTP starts a server that lasts until the suite ends, and returns the address that it announces.
func (l *lab) serveHTTP(argv ...string) string {
	cmd := l.command(argv...)
	stderr := must(cmd.StderrPipe())
	check(cmd.Start())
	l.cleanup(func() {
		if cmd.Process.Signal(syscall.SIGTERM) != nil {
			_ = cmd.Process.Kill()
		}
		_ = cmd.Wait()
	})
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	go func() { _, _ = io.Copy(io.Discard, stderr) }()
	_, url, found := strings.Cut(line, "http://")
	if !found {
		check(fmt.Errorf("%v said %q", argv, line))
	}
	address, _, _ := strings.Cut(url, "/")
	return address
}

// loading has clients call one after another, each on its own connection, and gives calls per second.
func (l *lab) loading(address, token string, era mcp.Era, count int) trial {
	const spell = 300 * time.Millisecond
	clients := make([]*httpClient, count)
	for i := range clients {
		clients[i] = l.dialHTTP(address, token, era)
	}
	return func() float64 {
		var calls atomic.Int64
		var running sync.WaitGroup
		errs, start := make([]error, count), time.Now()
		for i, c := range clients {
			running.Go(func() {
				errs[i] = catch(func() {
					for time.Since(start) < spell {
						c.echo()
						calls.Add(1)
					}
				})
			})
		}
		running.Wait()
		check(errors.Join(errs...))
		return float64(calls.Load()) / time.Since(start).Seconds()
	}
}

// An httpClient writes its requests itself. It shares the cores with the servers, and net/http's
// client would cost more than they do.
type httpClient struct {
	conn    net.Conn
	replies *bufio.Reader
	head    string
	params  jsonrpc.Value
	lastID  int64

	request, message []byte // reused
	body             bytes.Buffer
}

func (l *lab) dialHTTP(address, token string, era mcp.Era) *httpClient {
	conn := must(net.Dial("tcp", address))
	l.cleanup(func() { _ = conn.Close() })
	check(conn.SetDeadline(time.Now().Add(lifetime)))
	opening := inspect.Opening(era)
	c := &httpClient{conn: conn, replies: bufio.NewReader(conn), params: callParams("echo_query", small)}
	c.head = "POST /mcp HTTP/1.1\r\nHost: " + address + "\r\nAuthorization: Bearer " + token +
		"\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
	if era == mcp.Modern {
		c.params = c.params.Set(opening.Params.Get(mcp.Meta), mcp.Meta)
		c.head += "Mcp-Method: tools/call\r\nMcp-Name: echo_query\r\n"
	} else {
		c.head += "Mcp-Session-Id: " + c.post(opening.Message(jsonrpc.Int(0))).Get("Mcp-Session-Id") + "\r\n"
		c.post(jsonrpc.NewNotification(mcp.Initialized, nil))
	}
	c.head += "MCP-Protocol-Version: " + opening.Version() + "\r\n"
	c.echo() // the first waits for the server
	return c
}

func (c *httpClient) echo() {
	c.lastID++
	if c.post(jsonrpc.NewRequest(jsonrpc.Int(c.lastID), mcp.CallTool, c.params)); !bytes.Contains(c.body.Bytes(), []byte("xxxxxxxx")) {
		check(fmt.Errorf("the reply is no echo: %s", &c.body))
	}
}

func (c *httpClient) post(m jsonrpc.Message) http.Header {
	c.message = m.Append(c.message[:0])
	c.request = fmt.Appendf(c.request[:0], "%sContent-Length: %d\r\n\r\n%s", c.head, len(c.message), c.message)
	must(c.conn.Write(c.request))
	response, err := http.ReadResponse(c.replies, nil)
	check(err)
	defer response.Body.Close()
	c.body.Reset()
	must(c.body.ReadFrom(response.Body))
	return response.Header
}
