package main

import (
	"os"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// commandRows time commands from launch to exit, beside a live session of five instant servers.
func commandRows(l *lab) {
	// These commands look for a user's files, and must find the lab's alone.
	l.env = []string{
		state.Variable + "=" + string(l.home), "HOME=" + l.dir, "USERPROFILE=" + l.dir,
		"PATH=" + os.Getenv("PATH"), "SystemRoot=" + os.Getenv("SystemRoot"),
	}
	servers := []server.Spec{l.mock("a"), l.mock("b"), l.mock("c"), l.mock("d"), l.mock("e")}
	l.open(l.shims(server.Fresh, servers...))
	config := l.config(servers...)

	commands := []string{"--version", "--help", "status", "logs a", "hook claude", "stop", "install --dry-run -c", "wait -c", "warm -c"}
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
		l.report(row{Name: "preheat " + strings.Replace(command, " -c", ", five servers", 1), Unit: millis, Floor: m[0], Preheat: m[i+1]})
	}
}
