package main

import (
	"bufio"
	"time"

	"github.com/preheat-mcp/preheat"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
)

// dial opens the library, in this process, and lists every tool over a connection to it.
func (l *lab) dial(servers ...server.Spec) (*session, *preheat.Gateway) {
	options := preheat.Options{Home: string(l.home), Capabilities: []string{}}
	for _, s := range servers {
		options.Servers = append(options.Servers, preheat.Server{Name: s.Name, Command: s.Command, Dir: l.dir})
	}
	s := &session{launched: time.Now()}
	gateway := must(preheat.Open(options))
	l.cleanup(func() { check(gateway.Close()) })
	conn := must(gateway.Dial())
	s.clients = []*client{{lab: l, name: "the library", stdin: conn, stdout: conn, lines: bufio.NewReaderSize(conn, 64<<10)}}
	s.last().send(mcp.Initialize, inspect.Opening(mcp.Legacy).Params)
	s.list()
	s.expectTools(len(servers))
	return s, gateway
}

func libraryRows(l *lab) {
	lineup := l.lineup()
	_, cold := l.dial(lineup...) // it learns the catalogues
	must(cold.Await(l.ctx))
	check(cold.Close())
	m := l.interleave(15, every(15, l.listing(direct(lineup...), 5)), func() float64 {
		s, gateway := l.dial(lineup...)
		settle()
		l.leaving.Go(func() { _ = gateway.Close() }) // the cleanup reports its error
		settle()
		return s.toolsMS
	})
	l.report(row{Name: "Open, Dial and list the lineup", Unit: millis, Direct: m[0], Preheat: m[1]})
	l.closeSessions()

	s := l.mock("echo")
	library, _ := l.dial(s)
	echo := callParams(query(s), small)
	m = l.interleave(40, calling(l.open(direct(s)).last(), echo, 200), calling(l.open(l.relayed(s)).last(), echo, 200),
		calling(library.last(), callParams(prefixedQuery(s), small), 200))
	l.report(row{Name: "a 100 B call over Dial", Unit: millis, Direct: m[0], Floor: m[1], Preheat: m[2]}.addsAtMost(0.020))
}
