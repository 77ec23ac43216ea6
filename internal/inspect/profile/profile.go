// Package profile times a server's connect, list and call apart, and derives timeouts from the worst it saw.
//
// Start with [Run]. It measures the real server, one process at a time, and calls no tool that
// it was not given. The worst times that real sessions have recorded count too.
package profile

import (
	"context"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// Options say how much to measure.
type Options struct {
	Sessions int           // for each server
	Calls    int           // in each session, taking a server's tools in turn
	Tools    []Call        // the only tools that are called
	Timeout  time.Duration // a step that takes longer is a hang
	Home     state.Dir     // has the record of real sessions; may be zero
	Progress func(line string)

	// Fronted has the IDs of the servers that their clients start through preheat. Only for those is npx skipped.
	Fronted map[string]bool
}

// A Report is what was measured, and what follows from it.
type Report struct {
	Servers     []*Server `json:"servers"`
	Heaviest    *Heaviest `json:"heaviest"` // nil with fewer than two servers that came up
	Advice      []string  `json:"advice"`
	Interrupted bool      `json:"interrupted"`
}

// A Server is the measurements of one server. Its text is redacted and safe to show.
type Server struct {
	Name       string        `json:"name"`
	ServerInfo jsonrpc.Value `json:"server_info"`
	Connect    *Boundary     `json:"connect"`
	List       *Boundary     `json:"list"`
	Call       *Boundary     `json:"call"` // nil if no tool was named

	FirstStartMS float64 `json:"first_start_ms,omitzero"` // also the first of Connect's samples
	LaterStartMS float64 `json:"later_start_ms,omitzero"` // the median of the others
	ReadyMS      float64 `json:"ready_ms,omitzero"`       // the median time from the spawn to the list
	Launcher     string  `json:"launcher,omitzero"`
	LauncherMS   float64 `json:"launcher_ms,omitzero"` // the median of its share of Connect

	MemoryBytes    int64 `json:"memory_bytes"` // the most seen; zero for a remote server
	Tools          int   `json:"tools"`
	ToolsMeasured  int   `json:"tools_measured"`
	CatalogueBytes int   `json:"catalogue_bytes"` // of the tool list

	Recorded    Recorded    `json:"recorded"`
	Recommended Recommended `json:"recommended"`
	Advice      []string    `json:"advice"`
	Failure     string      `json:"failure,omitzero"` // the first
	LastOutput  []string    `json:"last_words,omitzero"`
}

// Recommended is the settings that the measurements support. A ceiling without samples is nil.
type Recommended struct {
	StartupMS *int64           `json:"startup_ms"` // clients apply it to connect and to list, so it is the larger of the two
	ListMS    *int64           `json:"list_ms"`
	CallMS    *int64           `json:"call_ms"`
	Start     server.StartMode `json:"start,omitzero"`
}

// A Step is a boundary with its name.
type Step struct {
	Name string
	*Boundary
}

// Steps returns the boundaries that were attempted, in order.
func (s *Server) Steps() (steps []Step) {
	for _, step := range []Step{{"connect", s.Connect}, {"list", s.List}, {"call", s.Call}} {
		if step.Boundary != nil && step.N+step.Failures() > 0 {
			steps = append(steps, step)
		}
	}
	return steps
}

// Failed reports whether anything went wrong with any server.
func (r Report) Failed() bool {
	for _, s := range r.Servers {
		if s.Failure != "" {
			return true
		}
	}
	return false
}

// Run measures the servers. They take turns, so that when ctx ends early each has its share of the samples.
func Run(ctx context.Context, direct inspect.Direct, servers []server.Spec, o Options) Report {
	subjects := make([]*subject, len(servers))
	for i, s := range servers {
		subjects[i] = newSubject(direct, s, o)
	}
	for session := 1; session <= o.Sessions && ctx.Err() == nil; session++ {
		for _, s := range subjects {
			if !s.abandoned && ctx.Err() == nil {
				s.measure(ctx, session)
			}
		}
	}
	report := Report{Servers: make([]*Server, len(subjects)), Interrupted: ctx.Err() != nil}
	for i, s := range subjects {
		report.Servers[i] = s.conclude()
	}
	report.conclude()
	return report
}
