package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// token is the bearer token, which the gateway checks on every request.
const token = "bench"

// httpGateway warms the servers, and starts `preheat serve --http` over them.
func (l *lab) httpGateway(servers []server.Spec, flags ...string) (address string) {
	l.warm(servers)
	l.env = append(l.env, "PREHEAT_TOKEN="+token)
	return l.serveHTTP(slices.Concat([]string{l.preheat, "serve", "--bare", "--http", "0", "-c", l.config(servers...)}, flags)...)
}

// httpSpareRow times sessions that follow each other, each with processes of its own.
func httpSpareRow(l *lab) {
	lineup := l.lineup()
	address := l.httpGateway(lineup, "--start", "spare")
	search := callParams("search_query", "{}")
	newSession := func() float64 {
		start := time.Now()
		c := l.dialHTTP(address, mcp.Legacy)
		defer c.leave()
		c.call(search)
		return since(start)
	}
	resting(newSession, lineupBoot)() // the first shows the gateway what kind of client to expect
	booted := l.open(direct(lineup[len(lineup)-1])).last()
	m := l.interleave(7, every(7, l.firstCall(direct(lineup...), search)), calling(booted, search, 1), resting(newSession, lineupBoot))
	l.report(compared("HTTP, `--start spare`: a new session's first call to search has returned", millis, m).atMost(50, ""))
}

func httpProcessesRow(l *lab) {
	needProc()
	lineup := l.lineup()
	for i := range lineup {
		lineup[i].Command = append(lineup[i].Command, "--era", "legacy")
	}
	c := l.dialHTTP(l.httpGateway(lineup), mcp.Legacy)
	for _, s := range lineup {
		c.call(callParams(query(s), "{}"))
	}
	time.Sleep(time.Second)
	servers := float64(len(running(l.mocks, l.processes())))
	l.report(row{Name: "HTTP: processes for five legacy servers and one client", Unit: count, Preheat: servers}.atMost(5, ""))
}

func httpMemoryRow(l *lab) {
	needProc()
	address := l.httpGateway([]server.Spec{l.mock("echo")}, "--start", "shared")
	for range 100 {
		l.dialHTTP(address, mcp.Legacy).call(callParams("echo_query", small))
	}
	time.Sleep(time.Second)
	own := pss(l.withoutMocks(l.processes()))
	l.report(row{Name: "HTTP, 100 sessions on a shared server: PSS of gateway, keeper and guardian", Unit: mebibytes, Preheat: own}.atMost(16, ""))
}

// httpCallRows compare the gateway with a bare HTTP relay, in front of the same instant mock.
func httpCallRows(l *lab) {
	mock := l.mock("echo", "--era", "both")
	gateway := l.httpGateway([]server.Spec{mock})
	relay := l.serveHTTP(append([]string{l.httpRelay}, mock.Command...)...)
	// The shares are those of the first release. With many clients it beats the relay, which has a process for each.
	for _, load := range []struct {
		clients int
		share   float64
	}{{1, 0.9}, {100, 1.3}} {
		m := l.interleave(9, l.loading(relay, load.clients), l.loading(gateway, load.clients))
		r := row{Name: "HTTP: calls from " + text.Count(load.clients, "client"), Unit: perSecond, Floor: m[0], Preheat: m[1]}
		l.report(r.atLeast(load.share*r.Floor, fmt.Sprintf("%g × floor", load.share)))
	}
}

// serveHTTP starts a server that lasts until the suite ends, and returns the address that it announces.
func (l *lab) serveHTTP(argv ...string) string {
	cmd := l.command(argv...)
	stderr := must(cmd.StderrPipe())
	check(cmd.Start())
	l.cleanup(func() {
		err := cmd.Process.Signal(syscall.SIGTERM)
		if err != nil {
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

// loading has modern clients call one after another, each on its own connection, and gives calls per second.
func (l *lab) loading(address string, count int) trial {
	const spell = 300 * time.Millisecond
	echo := callParams("echo_query", small).Set(introduction(mcp.LatestModern).Params.Get(mcp.Meta), mcp.Meta)
	clients := make([]*httpClient, count)
	for i := range clients {
		clients[i] = l.dialHTTP(address, mcp.Modern)
		clients[i].headers += "Mcp-Method: tools/call\r\nMcp-Name: echo_query\r\n"
		clients[i].call(echo) // the first waits for the server
	}
	return func() float64 {
		var calls atomic.Int64
		start := time.Now()
		sideBySide(clients, func(c *httpClient) {
			for time.Since(start) < spell {
				c.call(echo)
				calls.Add(1)
			}
		})
		return float64(calls.Load()) / time.Since(start).Seconds()
	}
}

// An httpClient writes its requests itself. It shares the cores with the servers, and net/http's
// client would cost more than they do.
type httpClient struct {
	conn    net.Conn
	replies *bufio.Reader
	headers string
	lastID  int64

	request, message []byte // reused
	body             bytes.Buffer
}

// dialHTTP connects a client. A legacy one also opens its session and lists the tools.
func (l *lab) dialHTTP(address string, era mcp.Era) *httpClient {
	conn := must(net.Dial("tcp", address))
	l.cleanup(func() { _ = conn.Close() })
	check(conn.SetDeadline(time.Now().Add(lifetime)))
	c := &httpClient{conn: conn, replies: bufio.NewReader(conn)}
	c.headers = "Host: " + address + "\r\nAuthorization: Bearer " + token +
		"\r\nContent-Type: application/json\r\nAccept: application/json, text/event-stream\r\n"
	if era == mcp.Modern {
		c.headers += "MCP-Protocol-Version: " + mcp.LatestModern + "\r\n"
		return c
	}
	opened := c.post(introduction(mcp.LatestLegacy).Message(jsonrpc.Int(-1)))
	c.headers += "Mcp-Session-Id: " + opened.Get("Mcp-Session-Id") + "\r\nMCP-Protocol-Version: " + mcp.LatestLegacy + "\r\n"
	c.post(jsonrpc.NewNotification(mcp.Initialized, nil))
	c.post(jsonrpc.NewRequest(jsonrpc.Int(0), mcp.Tools.Method(), jsonrpc.EmptyObject))
	return c
}

// call makes a call, which must succeed.
func (c *httpClient) call(params jsonrpc.Value) {
	c.lastID++
	c.post(jsonrpc.NewRequest(jsonrpc.Int(c.lastID), mcp.CallTool, params))
	reply := c.body.Bytes()
	if !bytes.Contains(reply, []byte(`"content":`)) || bytes.Contains(reply, []byte(`"isError":true`)) {
		check(fmt.Errorf("the reply is no success: %s", reply))
	}
}

// leave ends a legacy session.
func (c *httpClient) leave() {
	c.message = c.message[:0]
	c.exchange(http.MethodDelete)
}

func (c *httpClient) post(m jsonrpc.Message) http.Header {
	c.message = m.Append(c.message[:0])
	return c.exchange(http.MethodPost)
}

// exchange sends c.message, and reads the reply into c.body.
func (c *httpClient) exchange(method string) http.Header {
	c.request = fmt.Appendf(c.request[:0], "%s /mcp HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s", method, c.headers, len(c.message), c.message)
	must(c.conn.Write(c.request))
	response, err := http.ReadResponse(c.replies, nil)
	check(err)
	defer response.Body.Close()
	c.body.Reset()
	must(c.body.ReadFrom(response.Body))
	return response.Header
}
