package main

import (
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

func shimMemoryRow(l *lab) {
	needProc()
	lineup := l.lineup()
	relays := l.inUse(l.relayed(lineup...), lineup, query)
	shims := l.inUse(l.shims(lineup), lineup, query)
	r := row{Name: "five shims with their guardians: private memory", Unit: mebibytes, Floor: privateMemory(relays), Preheat: privateMemory(shims)}
	l.report(r.atMost(6, ""))
}

func idleRow(l *lab) {
	needProc()
	lineup := l.lineup()
	shims := l.inUse(l.shims(lineup), lineup, query)
	gateway := l.inUse(l.gateway(lineup...), lineup, prefixedQuery)
	both := slices.Concat(shims, gateway)
	time.Sleep(5 * time.Second) // for what the calls have set off, such as writing their record
	before := wakeUps(both)
	time.Sleep(3 * time.Second)
	l.report(row{Name: "wake-ups of five shims and a gateway in 3 idle seconds", Unit: count, Preheat: wakeUps(both) - before}.atMost(0, ""))
}

func query(s server.Spec) string         { return s.Name + "_query" }
func prefixedQuery(s server.Spec) string { return s.Name + "__" + query(s) }

// inUse opens a route and calls each server once. A second later it returns the processes that stand before the mocks.
func (l *lab) inUse(r route, servers []server.Spec, tool func(server.Spec) string) []int {
	s := l.open(r)
	for i, called := range servers {
		s.clients[i%len(s.clients)].call(callParams(tool(called), small))
	}
	time.Sleep(time.Second)
	return l.withoutMocks(s.processes())
}

func (l *lab) withoutMocks(pids []int) []int {
	return slices.DeleteFunc(pids, func(pid int) bool { return runs(pid, l.mocks) })
}
