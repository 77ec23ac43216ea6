package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// profilerRows measures all that a call costs `preheat profile`, its statistics included: with a
// server that takes no time, and with a real process beside a bare client.
func profilerRows(l *lab) {
	const calls = 10_000
	s := l.mock("echo")
	s.Dir, s.Env = l.dir, l.env
	options := profile.Options{
		Sessions: 1, Calls: calls, Timeout: time.Minute, Progress: func(string) {},
		Tools: []profile.Call{{Server: s.Name, Tool: "echo_query", Arguments: jsonrpc.Value(small)}},
	}
	profiling := func(reach func(server.Spec, transport.Output) transport.Dialer) trial {
		return func() float64 {
			start := time.Now()
			measured := profile.Run(l.ctx, reach, []server.Spec{s}, options).Servers[0]
			if measured.Call.N != calls {
				check(errors.New("the profile failed: " + measured.Failure))
			}
			return (since(start) - measured.ReadyMS) / calls
		}
	}
	bare, echo := l.open(direct(s)).last(), callParams("echo_query", small)
	m := l.interleave(9, profiling(dialMirror), profiling(proxy.Host{}.Direct), func() float64 {
		start := time.Now()
		for range calls {
			bare.call(echo)
		}
		return since(start) / calls
	})
	l.report(row{Name: "profile's own cost per call", Unit: millis, Preheat: m[0]}.atMost(0.020, "0.02 ms"))
	l.report(row{Name: "a 100 B call, made by profile", Unit: millis, Direct: m[2], Preheat: m[1]}.atMost(m[2]+0.020, "direct + 0.02 ms"))
}

// A mirror is a server in memory. Its replies are framed, parsed and handed over as a process's are.
type mirror struct {
	transport.Link // what the profiler never uses
	replies        chan []byte
}

func dialMirror(server.Spec, transport.Output) transport.Dialer {
	return func(context.Context, handshake.Request) (transport.Link, error) {
		return mirror{replies: make(chan []byte, 1)}, nil
	}
}

func (m mirror) Send(request jsonrpc.Message) {
	result := request.Body
	if request.Method == mcp.Tools.Method() {
		result = mcp.Tools.Result(jsonrpc.Value(`{"name":"echo_query"}`))
	}
	if request.Kind == jsonrpc.Request {
		m.replies <- append(jsonrpc.NewResult(request.ID, result).Bytes(), '\n')
	}
}

func (m mirror) Read(buffer []byte) (int, error) {
	if reply, open := <-m.replies; open {
		return copy(buffer, reply), nil
	}
	return 0, io.EOF
}

func (m mirror) Receive(r transport.Receiver) error {
	return errors.Join(io.EOF, transport.ReadStream(m, r, func([]byte) {}))
}

func (m mirror) Close()                 { close(m.replies) }
func (mirror) Flush()                   {}
func (mirror) Vitals() transport.Vitals { return transport.Vitals{} }
