package main

import (
	"fmt"
	"os/exec"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

// listing times a route from its launch until all its tools are listed.
func (l *lab) listing(r route, tools int) trial {
	return func() float64 {
		s := l.open(r)
		s.expectTools(tools)
		settle()
		s.leave() // servers that are still booting take a second to notice
		settle()
		return s.toolsMS
	}
}

// emptyRuns times n empty programs, side by side, from the first launch to the last exit.
func (l *lab) emptyRuns(n int) trial {
	return func() float64 {
		defer settle()
		programs := make([]*exec.Cmd, n)
		start := time.Now()
		for i := range programs {
			programs[i] = l.command(l.empty)
			check(programs[i].Start())
		}
		for _, program := range programs {
			check(program.Wait())
		}
		return since(start)
	}
}

func listingRows(l *lab) {
	one := l.mock("one", "--boot", "20ms") // slow enough for its catalogue to matter, and quick to go
	m := l.interleave(31, every(5, l.listing(direct(one), 1)), l.emptyRuns(1), l.listing(l.shim(one), 1))
	l.report(compared("the tools are listed: one shim", millis, m).atMost(3*m[1], "3 × floor"))

	lineup := l.lineup()
	m = l.interleave(21, every(7, l.listing(direct(lineup...), 5)),
		l.emptyRuns(5), l.listing(l.shims(lineup), 5), l.emptyRuns(1), l.listing(l.gateway(lineup...), 5))
	l.report(compared("the same: the lineup through five shims", millis, m).atMost(3*m[1], "3 × floor"))
	l.report(row{Name: "the same: the lineup through the gateway", Unit: millis, Direct: m[0], Floor: m[3], Preheat: m[4]}.
		atMost(3*m[3], "3 × floor"))
}

// manyServersRows compare a gateway over 50 servers with one over 5, with 100 tools each.
func manyServersRows(l *lab) {
	var many []server.Spec
	for i := range 50 {
		many = append(many, l.mock(fmt.Sprintf("s%02d", i), "--tools", "100", "--boot", "200ms"))
	}
	few := many[:5]
	overFew := l.gateway(few...)
	overMany := l.gateway(many...)
	alone := func(t trial) trial {
		return func() float64 {
			defer l.closeSessions()
			return t()
		}
	}
	m := l.interleave(7, every(7, alone(l.listing(direct(many...), 5000))), l.emptyRuns(1),
		alone(l.listing(overMany, 5000)), alone(l.listing(overFew, 500)))
	l.report(compared("5,000 tools of 50 servers are listed through the gateway", millis, m).atMost(10*m[3], "10 × five servers"))

	needProc()
	memory := func(r route, servers []server.Spec) float64 {
		defer l.closeSessions()
		return privateMemory(l.inUse(r, servers, prefixedQuery))
	}
	usual := memory(overFew, few)
	l.report(row{Name: "that gateway with its guardians: private memory", Unit: mebibytes, Preheat: memory(overMany, many)}.
		atMost(10*usual, "10 × five servers"))
}
