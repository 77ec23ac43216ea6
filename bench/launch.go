package main

import (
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

// quick is a server that is slow enough for its catalogue to matter, and quick to go.
func (l *lab) quick(name string) server.Spec { return l.mock(name, "--boot", "20ms") }

func launchRows(l *lab) {
	one := l.quick("one")
	m := l.interleave(31, every(5, l.listing(direct(one), 1)), l.emptyRuns(1), l.listing(l.shims(server.Fresh, one), 1))
	l.report(row{Name: "t_tools, one shim", Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[2]}.atMost(3*m[1], "3 × floor"))

	lineup := l.lineup()
	m = l.interleave(21, every(7, l.listing(direct(lineup...), 5)), l.emptyRuns(5), l.listing(l.shims(server.Fresh, lineup...), 5))
	l.report(row{Name: "t_tools, the lineup through five shims", Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[2]}.atMost(9, "9 ms"))
}

// startModeRows gives each mode a server of its own, since the keeper knows an entry by its name.
func startModeRows(l *lab) {
	modes := []server.StartMode{server.Fresh, server.Lazy, server.Spare, server.Shared}
	trials := []trial{l.emptyRuns(1)}
	for _, mode := range modes {
		trials = append(trials, l.listing(l.shims(mode, l.quick(string(mode))), 1))
	}
	m := l.interleave(21, trials...)
	for i, mode := range modes {
		r := row{Name: "t_tools, one shim, --start " + string(mode), Unit: millis, Floor: m[0], Preheat: m[i+1]}
		if mode != server.Fresh {
			r = r.atMost(1.1*m[1], "fresh, within 10%")
		}
		l.report(r)
	}
}
