package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
)

func faultRows(l *lab) {
	record := filepath.Join(l.dir, "record")
	slow := l.mock("slow", "--boot", "200ms", "--record", record)
	m := l.interleave(11, l.hangUp(direct(slow), record), l.hangUp(l.relayed(slow), record), l.release(l.shims(server.Fresh, slow), record))
	l.report(row{Name: "waiters released after a server fails", Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[2]}.atMost(5, "5 ms"))

	frail := l.mock("frail", "--boot", "50ms")
	m = l.interleave(11, l.firstCall(direct(frail), callParams("frail_query", "{}")), l.recovery(l.shims(server.Fresh, frail)))
	l.report(row{Name: "serving again after a crash", Unit: millis, Direct: m[0], Preheat: m[1]}.atMost(m[0]+10, "a direct boot + 10 ms"))
}

// killBooting kills the mock that keeps this record, and returns when it did so.
func killBooting(record string) time.Time {
	settle()
	var pid int
	for limit := time.Now().Add(10 * time.Second); pid == 0; time.Sleep(time.Millisecond) {
		entry, _ := os.ReadFile(record) // empty until the mock has started
		if _, err := fmt.Sscan(string(entry), &pid); err != nil && time.Now().After(limit) {
			check(errors.New("the mock did not start"))
		}
	}
	server := must(os.FindProcess(pid))
	defer func() { _ = server.Release() }()
	killed := time.Now()
	check(server.Kill())
	return killed
}

// hangUp times how long a client without preheat takes to see the end of its server's output.
func (l *lab) hangUp(r route, record string) trial {
	return func() float64 {
		check(os.WriteFile(record, nil, 0o600))
		s := l.launch(r)
		defer s.close()
		killed := killBooting(record)
		for _, err := s.last().line(); err == nil; {
			_, err = s.last().line()
		}
		return since(killed)
	}
}

// release times how long a held call takes to be told that its server has died.
func (l *lab) release(r route, record string) trial {
	return func() float64 {
		check(os.WriteFile(record, nil, 0o600))
		s := l.open(r)
		defer s.close()
		s.last().send(mcp.CallTool, callParams("slow_query", "{}"))
		killed := killBooting(record)
		reply := s.last().reply()
		took := since(killed)
		if !bytes.Contains(reply, []byte(mcp.MetaMissing)) {
			check(fmt.Errorf("the held call was not told of the failure: %s", reply))
		}
		return took
	}
}

// recovery times a crash until a call succeeds again, for a client that retries at once.
func (l *lab) recovery(r route) trial {
	return func() float64 {
		s := l.open(r)
		defer s.close()
		c, query := s.last(), callParams("frail_query", "{}")
		c.call(query)
		crashed := time.Now()
		c.send(mcp.CallTool, callParams("frail_query", `{"crash":1}`))
		for !bytes.Contains(c.reply(), []byte("frail: ok")) {
			c.send(mcp.CallTool, query)
		}
		return since(crashed)
	}
}
