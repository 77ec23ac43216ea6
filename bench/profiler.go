package main

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/preheat-mcp/preheat/internal/launch"
	"github.com/preheat-mcp/preheat/internal/link"
	"github.com/preheat-mcp/preheat/internal/profile"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/spec"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// profilerRows measures all that a call costs `preheat profile`, its statistics included: with a
// server that takes no time, and with a real process beside a bare client.
func profilerRows(l *lab) {
	const calls = 10_000
	s := l.mock("echo")
	s.Dir, s.Env = l.dir, l.env
	options := profile.Options{
		Sessions: 1, Calls: calls, Timeout: time.Minute, Progress: func(string) {},
		Tools: []profile.Call{{Server: s.Name, Tool: "echo_query", Arguments: wire.Value(small)}},
	}
	profiling := func(reach func(spec.Server, link.Output) link.Dialer) trial {
		return func() float64 {
			start := time.Now()
			measured := profile.Run(l.ctx, reach, []spec.Server{s}, options).Servers[0]
			if measured.Call.N != calls {
				check(errors.New("the profile failed: " + measured.Failure))
			}
			return (since(start) - measured.ReadyMS) / calls
		}
	}
	bare, echo := l.open(direct(s)).last(), callParams("echo_query", small)
	m := l.interleave(9, profiling(dialMirror), profiling(launch.Host{}.Direct), func() float64 {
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
	link.Link // what the profiler never uses
	replies   chan []byte
}

func dialMirror(spec.Server, link.Output) link.Dialer {
	return func(context.Context, protocol.Opening) (link.Link, error) {
		return mirror{replies: make(chan []byte, 1)}, nil
	}
}

func (m mirror) Send(request wire.Message) {
	result := request.Body
	if request.Method == protocol.Tools.Method() {
		result = protocol.Tools.Result(wire.Value(`{"name":"echo_query"}`))
	}
	if request.Kind == wire.Request {
		m.replies <- append(wire.NewResult(request.ID, result).Bytes(), '\n')
	}
}

func (m mirror) Read(buffer []byte) (int, error) {
	if reply, open := <-m.replies; open {
		return copy(buffer, reply), nil
	}
	return 0, io.EOF
}

func (m mirror) Receive(r link.Receiver) error {
	return errors.Join(io.EOF, link.ReadStream(m, r, func([]byte) {}))
}

func (m mirror) Close()            { close(m.replies) }
func (mirror) Flush()              {}
func (mirror) Vitals() link.Vitals { return link.Vitals{} }
