package main

import (
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

// commandRows time commands from launch to exit, beside a live session of five instant servers.
func commandRows(l *lab) {
	servers := []server.Spec{l.mock("a"), l.mock("b"), l.mock("c"), l.mock("d"), l.mock("e")}
	l.open(l.shims(servers))
	config := l.config(servers...)

	commands := []string{"--version", "--help", "status", "stats", "logs a", "hook claude", "stop", "install --dry-run -c", "wait -c", "warm -c"}
	trials := []trial{l.emptyRuns(1)}
	for _, command := range commands {
		args := strings.Fields(command)
		if strings.HasSuffix(command, "-c") {
			args = append(args, config)
		}
		trials = append(trials, func() float64 {
			start := time.Now()
			l.run(args...)
			return since(start)
		})
	}
	m := l.interleave(11, trials...)
	for i, command := range commands {
		l.report(row{Name: "`preheat " + strings.TrimSuffix(command, " -c") + "`", Unit: millis, Floor: m[0], Preheat: m[i+1]})
	}
}
