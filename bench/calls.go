package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
)

// small makes a call's arguments, and the text of its result, 100 bytes.
var small = `{"echo":"` + strings.Repeat("x", 100) + `"}`

// calling times calls one after another, and gives the median of a burst.
func calling(c *client, params jsonrpc.Value, burst int) trial {
	c.call(params) // the first waits for the server
	samples := make([]float64, burst)
	return func() float64 {
		for i := range samples {
			samples[i] = c.call(params)
		}
		return median(samples)
	}
}

// pipelining sends calls without waiting for replies, a write for each, and gives calls per second.
func pipelining(c *client, params jsonrpc.Value) trial {
	const calls = 10_000
	return func() float64 {
		sent, start := make(chan error, 1), time.Now()
		go func() {
			sent <- catch(func() {
				for range calls {
					c.send(mcp.CallTool, params)
				}
			})
		}()
		for range calls {
			if reply := c.reply(); !bytes.Contains(reply, []byte("xxxxxxxx")) {
				check(fmt.Errorf("the reply is no echo: %s", reply))
			}
		}
		check(<-sent)
		return calls / time.Since(start).Seconds()
	}
}

// threeWays opens an instant mock directly, through the relay and through a shim.
func (l *lab) threeWays() (straight, relay, shim *client) {
	s := l.mock("echo")
	return l.open(direct(s)).last(), l.open(l.relayed(s)).last(), l.open(l.shims(server.Fresh, s)).last()
}

// addsAtMost holds a row to a fixed cost over direct, or to the relay's if that is greater.
func (r row) addsAtMost(added float64) row {
	return r.atMost(max(r.Direct+added, r.Floor), fmt.Sprintf("direct + %g ms, or floor", added))
}

func (r row) keepsUp() row { return r.atLeast(0.9*min(r.Direct, r.Floor), "90% of direct or floor") }

func callRows(l *lab) {
	straight, relay, shim := l.threeWays()
	echo := callParams("echo_query", small)

	m := l.interleave(60, calling(straight, echo, 200), calling(relay, echo, 200), calling(shim, echo, 200))
	l.report(row{Name: "a 100 B call", Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[2]}.addsAtMost(0.020))

	m = l.interleave(9, pipelining(straight, echo), pipelining(relay, echo), pipelining(shim, echo))
	l.report(row{Name: "pipelined calls", Unit: perSecond, Direct: m[0], Floor: m[1], Preheat: m[2]}.keepsUp())
}

func largeResultRows(l *lab) {
	straight, relay, shim := l.threeWays()
	measure := func(name, fill string, size, rounds int) row {
		params := callParams("echo_query", fmt.Sprintf(`{"size":%d,"fill":%q}`, size, fill))
		m := l.interleave(rounds, calling(straight, params, 3), calling(relay, params, 3), calling(shim, params, 3))
		return row{Name: name, Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[2]}
	}
	usual := measure("a 1 MB result, plain text", "plain", 1e6, 31)
	l.report(usual.addsAtMost(0.25))
	l.report(measure("a 1 MB result, escapes and non-ASCII", "escaped", 1e6, 31).addsAtMost(0.25))
	l.report(measure("a 1 MB result, dense JSON", "json", 1e6, 31).addsAtMost(0.25))
	l.report(measure("a 10 MB result, plain text", "plain", 1e7, 7).atMost(10*usual.Preheat, "10 × the 1 MB row"))
}
