package main

import (
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
)

// firstCall times a route from its launch until a call to its last server, sent at once, has returned.
func (l *lab) firstCall(r route, call jsonrpc.Value) trial {
	return func() float64 {
		s := l.open(r)
		defer s.close()
		s.last().call(call)
		return since(s.launched)
	}
}

// resting follows a trial with a pause, in which the keeper boots its next spares.
func resting(t trial, pause time.Duration) trial {
	return func() float64 {
		defer time.Sleep(pause)
		return t()
	}
}

func firstCallRows(l *lab) {
	lineup, search := l.lineup(), callParams("search_query", "{}")
	routes := []route{direct(lineup...), l.relayed(lineup...), l.shims(server.Fresh, lineup...)}
	// Under other names, so that the fresh shims have nothing to do with the keeper.
	kept := slices.Clone(lineup)
	for i := range kept {
		kept[i].Name += "-kept"
	}
	spares := l.shims(server.Spare, kept...)

	booting := func(r route) trial { return every(3, l.firstCall(r, search)) }
	m := l.interleave(9, booting(routes[0]), booting(routes[1]), booting(routes[2]),
		resting(l.firstCall(spares, search), 1200*time.Millisecond))
	l.report(row{Name: "t_first, --start fresh", Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[2]}.atMost(m[0]+10, "direct + 10 ms"))
	l.report(row{Name: "t_first, --start spare", Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[3]}.atMost(55, "55 ms"))

	m = l.afterThinking(routes, search)
	l.report(row{Name: "first call, sent 2 s after launch", Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[2]}.atMost(m[0]+2, "direct + 2 ms"))
}

// afterThinking overlaps its sessions, which only sleep: all are launched before the first is called.
func (l *lab) afterThinking(routes []route, call jsonrpc.Value) []float64 {
	const thinking, apart, rounds = 2 * time.Second, 90 * time.Millisecond, 3
	var sessions []*session
	for range rounds {
		for _, r := range routes {
			sessions = append(sessions, l.launch(r))
			time.Sleep(apart)
		}
	}
	for _, s := range sessions {
		s.list()
	}
	samples := make([][]float64, len(routes))
	for i, s := range sessions {
		time.Sleep(time.Until(s.launched.Add(thinking)))
		samples[i%len(routes)] = append(samples[i%len(routes)], s.last().call(call))
	}
	medians := make([]float64, len(routes))
	for i := range routes {
		medians[i] = median(samples[i])
	}
	return medians
}
