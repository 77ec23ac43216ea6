package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
)

func failureRow(l *lab) {
	record := filepath.Join(l.dir, "record")
	slow := l.mock("slow", "--boot", "200ms", "--record", record)
	m := l.interleave(11, l.hangUp(direct(slow), record), l.hangUp(l.relayed(slow), record), l.release(slow, record))
	l.report(compared("a waiting call hears that its server has died", millis, m).atMost(5, ""))
}

// killBooting kills the mock that keeps this record, and returns when it did so.
func killBooting(record string) time.Time {
	settle()
	var pid int
	for limit := time.Now().Add(10 * time.Second); pid == 0; time.Sleep(time.Millisecond) {
		entry, _ := os.ReadFile(record) // empty until the mock has started
		_, err := fmt.Sscan(string(entry), &pid)
		if err != nil && time.Now().After(limit) {
			check(errors.New("the mock did not start"))
		}
	}
	process := must(os.FindProcess(pid))
	defer func() { _ = process.Release() }()
	killed := time.Now()
	check(process.Kill())
	return killed
}

// hangUp times how long a client without preheat takes to see the end of its server's output.
func (l *lab) hangUp(r route, record string) trial {
	return func() float64 {
		check(os.WriteFile(record, nil, 0o600))
		s := l.launch(r)
		defer s.close()
		killed := killBooting(record)
		must(s.last().lines.WriteTo(io.Discard))
		return since(killed)
	}
}

// release times how long a held call takes to be told that its server has died.
func (l *lab) release(slow server.Spec, record string) trial {
	return func() float64 {
		r := l.shim(slow) // a good start clears the last round's failure from the record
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
