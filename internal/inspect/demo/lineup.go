package demo

import (
	"os"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

// A Mock is a mock server with fixed delays.
type Mock struct {
	Name             string
	Boot, Init, Tool time.Duration
}

// Lineup returns the five servers of the demo and the benchmark. The last is the slowest to start.
func Lineup() []Mock {
	const ms = time.Millisecond
	return []Mock{
		{"fs", 120 * ms, 40 * ms, 15 * ms},
		{"db", 150 * ms, 210 * ms, 35 * ms},
		{"github", 180 * ms, 320 * ms, 60 * ms},
		{"chrome", 260 * ms, 480 * ms, 110 * ms},
		{"search", 140 * ms, 890 * ms, 45 * ms},
	}
}

// Command returns the command line that runs m with this preheat binary.
func (m Mock) Command(binary string) []string {
	return []string{binary, "mock", m.Name, "--boot", m.Boot.String(), "--init", m.Init.String(), "--tool", m.Tool.String()}
}

// A Need is a set of servers to wait for, and for how long. A zero deadline leaves that to preheat.
type Need struct {
	Servers  []string
	Deadline time.Duration
}

// Needs returns the waits of the gate table.
func Needs() []Need {
	return []Need{
		{Servers: []string{"fs", "db", "github", "chrome", "search"}},
		{Servers: []string{"fs", "db"}},
		{Servers: []string{"fs"}},
		{Servers: []string{"search"}},
		{Servers: []string{"fs", "search"}, Deadline: 400 * time.Millisecond},
	}
}

// OnLineup returns the options of the built-in demo.
func OnLineup(binary string) Options {
	o := Options{Binary: binary, Call: &Call{Server: "search", Tool: "search_query"}, Needs: Needs(), Overlap: true}
	for _, m := range Lineup() {
		o.Servers = append(o.Servers, server.Spec{Name: m.Name, Command: m.Command(binary), Env: os.Environ()})
	}
	return o
}
