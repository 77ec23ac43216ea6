package main

import (
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// lineupBoot is time enough for all of the lineup to be ready.
const lineupBoot = 1500 * time.Millisecond

// firstCall times a route from its launch until a call to its last server, sent at once, has returned.
func (l *lab) firstCall(r route, call jsonrpc.Value) trial {
	return func() float64 {
		s := l.launch(r)
		defer s.close()
		return s.callAtOnce(call)
	}
}

// resting follows a trial with a pause, in which the keeper boots its next spares.
func resting(t trial, pause time.Duration) trial {
	return func() float64 {
		defer time.Sleep(pause)
		return t()
	}
}

// slowServerRows call search, which is the last of the lineup to be ready.
func slowServerRows(l *lab) {
	lineup := l.lineup()
	search := callParams("search_query", "{}")
	routes := []route{direct(lineup...), l.relayed(lineup...), l.shims(lineup)}
	m := l.afterThinking(routes, search)
	l.report(compared("the lineup: a call to search after 2 s of thinking takes", millis, m).atMost(m[0]+2, "direct + 2 ms"))
	l.closeSessions()

	// Under other names, so that the fresh shims have nothing to do with the keeper.
	kept := slices.Clone(lineup)
	for i := range kept {
		kept[i].Name += "-kept"
	}
	spares := l.shims(kept, "--start", "spare")
	booting := func(r route) trial { return every(3, l.firstCall(r, search)) }
	m = l.interleave(9, booting(routes[0]), booting(routes[1]), booting(routes[2]),
		resting(l.firstCall(spares, search), lineupBoot))
	l.report(compared("a call to search, sent at once, has returned", millis, m).atMost(m[0]+10, "direct + 10 ms"))
	l.report(row{Name: "the same with `--start spare`", Unit: millis, Direct: m[0], Preheat: m[3]}.atMost(60, ""))
}

// afterThinking overlaps its sessions, which only sleep: all are launched before the first is called.
func (l *lab) afterThinking(routes []route, call jsonrpc.Value) []float64 {
	const (
		thinking = 2 * time.Second
		apart    = 90 * time.Millisecond
		rounds   = 3
	)
	var sessions []*session
	var listing errgroup.Group
	for range rounds {
		for _, r := range routes {
			s := l.launch(r)
			sessions = append(sessions, s)
			listing.Go(func() error { return catch(s.list) })
			time.Sleep(apart)
		}
	}
	check(listing.Wait())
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
