package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

// realServerRows use the reference server, as the tests have installed it, under npx. Nothing is downloaded.
func realServerRows(l *lab) {
	packages := filepath.Join(l.root, "test", "npm")
	npx, err := exec.LookPath("npx")
	if _, absent := os.Stat(filepath.Join(packages, "node_modules", "@modelcontextprotocol", "server-everything")); err != nil || absent != nil {
		check(skipError("it needs npx, and `npm install` in test/npm"))
	}
	srv := server.Spec{Name: "everything", Command: []string{npx, "--offline", "--prefix", packages, "mcp-server-everything"}}
	echo := callParams("echo", `{"message":"hello"}`)

	// The first start fills the system's caches, and tells how long the keeper needs for its next spare.
	boot := time.Duration(l.firstCall(direct(srv), echo)() * float64(time.Millisecond))
	m := l.interleave(3, l.firstCall(direct(srv), echo), resting(l.firstCall(l.shims(server.Spare, srv), echo), 2*boot))
	l.report(row{Name: "t_first under npx, --start spare", Unit: millis, Direct: m[0], Preheat: m[1]}.atMost(m[0]/20, "direct ÷ 20"))
	l.stopKept()

	needProc()
	tenSessions := func(r route) (pids []int) {
		for range 10 {
			s := l.open(r)
			s.last().call(echo)
			pids = append(pids, s.processes()...)
		}
		return pids
	}
	apart := pss(tenSessions(direct(srv)))
	l.closeSessions()
	one := l.open(direct(srv))
	one.last().call(echo)
	alone := pss(one.processes())
	l.closeSessions()
	tenSessions(l.shims(server.Shared, srv))
	// Ten direct servers share their program's pages, so even one alone has more than a tenth of their memory.
	l.report(row{Name: "PSS, ten sessions, --start shared", Unit: mebibytes, Direct: apart, Floor: alone, Preheat: pss(l.preheats())}.
		atMost(apart/10, "direct ÷ 10; the floor is one server"))
}
