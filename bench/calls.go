package main

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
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
		sent := make(chan error, 1)
		start := time.Now()
		go func() {
			sent <- catch(func() {
				for range calls {
					c.send(mcp.CallTool, params)
				}
			})
		}()
		for range calls {
			reply := c.reply()
			if !bytes.Contains(reply, []byte("xxxxxxxx")) {
				check(fmt.Errorf("the reply is no echo: %s", reply))
			}
		}
		check(<-sent)
		return calls / time.Since(start).Seconds()
	}
}

// threeWays opens an instant mock directly, through the relay and through a shim.
func (l *lab) threeWays() []*client {
	s := l.mock("echo")
	return []*client{l.open(direct(s)).last(), l.open(l.relayed(s)).last(), l.open(l.shim(s)).last()}
}

// callTimes returns how long a call with these arguments takes each client.
func (l *lab) callTimes(clients []*client, arguments string, rounds, burst int) []float64 {
	var trials []trial
	for _, c := range clients {
		trials = append(trials, calling(c, callParams("echo_query", arguments), burst))
	}
	return l.interleave(rounds, trials...)
}

// resultOf returns the arguments that ask the mock for a result of some size, which it makes only once.
func resultOf(size int, fill string) string { return fmt.Sprintf(`{"size":%d,"fill":%q}`, size, fill) }

func (r row) nearTheRelay() row { return r.atMost(1.3*r.Floor, "1.3 × floor") }

func smallCallRow(l *lab) {
	m := l.callTimes(l.threeWays(), small, 60, 200)
	for i := range m {
		m[i] *= 1000
	}
	l.report(compared("a call of 100 bytes", micros, m).atMost(m[1]+30, "floor + 30 µs"))
}

func pipelinedRow(l *lab) {
	var trials []trial
	for _, c := range l.threeWays() {
		trials = append(trials, pipelining(c, callParams("echo_query", small)))
	}
	m := l.interleave(21, trials...)
	l.report(compared("calls sent without waiting for replies", perSecond, m).atLeast(m[1]/2, "floor ÷ 2"))
}

func denseJSONRow(l *lab) {
	m := l.callTimes(l.threeWays(), resultOf(1e6, "json"), 61, 3)
	l.report(compared("a 1 MB result of dense JSON", millis, m).nearTheRelay())
}

func largeCallRows(l *lab) {
	clients := l.threeWays()
	m := l.callTimes(clients, resultOf(1e6, "plain"), 61, 3)
	l.report(compared("a 1 MB result of plain text", millis, m).nearTheRelay())
	m = l.callTimes(clients, `{"ballast":"`+strings.Repeat("x", 1e6)+`"}`, 61, 3)
	l.report(compared("a 1 MB argument", millis, m).nearTheRelay())
}

func hugeResultRow(l *lab) {
	clients := l.threeWays()
	usual := l.callTimes(clients, resultOf(1e6, "plain"), 31, 3)
	m := l.callTimes(clients, resultOf(1e7, "plain"), 15, 3)
	l.report(compared("a 10 MB result of plain text", millis, m).atMost(10*usual[2], "10 × a 1 MB result"))
}
