package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/server"
)

// crowd is ten times the usual size: 50 servers with 100 tools each.
func (l *lab) crowd() (servers []server.Spec) {
	for i := range 50 {
		servers = append(servers, l.mock(fmt.Sprintf("s%02d", i), "--tools", "100", "--boot", "200ms"))
	}
	return servers
}

func gatewayRows(l *lab) {
	lineup := l.lineup()
	m := l.interleave(21, every(21, l.listing(direct(lineup...), 5)), l.emptyRuns(1), l.listing(l.gateway(lineup...), 5))
	l.report(row{Name: "t_tools, the lineup", Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[2]}.atMost(3*m[1], "3 × floor"))
	l.closeSessions()

	crowd := l.crowd()
	alone := func(t trial) trial {
		return func() float64 {
			defer l.closeSessions()
			return t()
		}
	}
	m = l.interleave(5, every(5, alone(l.listing(direct(crowd...), 5000))), l.emptyRuns(1), alone(l.listing(l.gateway(crowd...), 5000)))
	l.report(row{Name: "t_tools, 50 servers with 5,000 tools", Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[2]}.atMost(50, "50 ms"))

	s := l.mock("echo")
	straight, relay, gateway := l.open(direct(s)).last(), l.open(l.relayed(s)).last(), l.open(l.gateway(s, l.mock("other"))).last()
	echo, prefixed := callParams(query(s), small), callParams(prefixedQuery(s), small)
	m = l.interleave(40, calling(straight, echo, 200), calling(relay, echo, 200), calling(gateway, prefixed, 200))
	l.report(row{Name: "a 100 B call", Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[2]}.addsAtMost(0.020))
	m = l.interleave(5, pipelining(straight, echo), pipelining(relay, echo), pipelining(gateway, prefixed))
	l.report(row{Name: "pipelined calls", Unit: perSecond, Direct: m[0], Floor: m[1], Preheat: m[2]}.keepsUp())
}

func gateRows(l *lab) {
	lineup := l.lineup()
	config := l.config(lineup...)
	for _, need := range demo.Needs() {
		name := "wait for " + strings.Join(need.Servers, ", ")
		if need.Deadline > 0 {
			waited := l.interleave(1, l.waiting(need, config, "search"))[0]
			l.report(row{Name: fmt.Sprintf("%s until %v", name, need.Deadline), Unit: millis, Preheat: waited}.
				atMost(ms(need.Deadline)+10, "deadline + 10 ms; search is missing"))
			continue
		}
		needed := slices.DeleteFunc(slices.Clone(lineup), func(s server.Spec) bool { return !slices.Contains(need.Servers, s.Name) })
		m := l.interleave(3, every(3, l.listing(direct(needed...), len(needed))), l.waiting(need, config))
		l.report(row{Name: name, Unit: millis, Direct: m[0], Preheat: m[1]}.atMost(m[0]+10, "direct + 10 ms"))
	}
}

// waiting gives the wait that `preheat wait` reports, once it has named exactly the missing servers.
func (l *lab) waiting(need demo.Need, config string, missing ...string) trial {
	return func() float64 {
		output, exit := l.command(append([]string{l.preheat}, need.Args(config)...)...).Output()
		var gate server.Result
		if err := json.Unmarshal(output, &gate); err != nil {
			check(errors.Join(exit, err))
		}
		if !slices.EqualFunc(gate.Missing, missing, func(m server.Missing, name string) bool { return m.Server == name }) {
			check(fmt.Errorf("waiting for %v missed %v, want %v", need.Servers, gate.Missing, missing))
		}
		return gate.WaitedMS
	}
}
