package demo

import (
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A Strategy is a way for a client to start its servers.
type Strategy string

// The strategies.
const (
	Blocking    Strategy = "blocking"    // one after another, before the prompt
	NonBlocking Strategy = "nonblocking" // side by side, behind the prompt
	Preheat     Strategy = "preheat"     // likewise, each through `preheat run`
	Spare       Strategy = "spare"       // likewise, with `--start spare`
)

// Strategies lists them in the order in which they are shown.
func Strategies() []Strategy { return []Strategy{Blocking, NonBlocking, Preheat, Spare} }

// Title names the strategy for a person.
func (s Strategy) Title() string {
	if s == NonBlocking {
		return "non-blocking"
	}
	return string(s)
}

// A Report is the comparison. Its times are medians, in milliseconds from the launch of a session.
type Report struct {
	Rounds     int                 `json:"rounds"`
	Servers    []string            `json:"servers"`
	Call       string              `json:"call,omitempty"` // SERVER/TOOL; without one, no call was timed
	ThinkMS    float64             `json:"thinking_ms,omitempty"`
	Strategies map[Strategy]Result `json:"strategies"`
	Gate       []Gate              `json:"gate,omitempty"`
	Skipped    []Skip              `json:"skipped,omitempty"`
}

// A Result is how one strategy did.
type Result struct {
	PromptMS float64 `json:"t_prompt_ms"`          // the user can submit a turn
	ToolsMS  float64 `json:"t_tools_ms"`           // every tool is listed
	ReadyMS  float64 `json:"t_ready_ms"`           // every server can take a call
	FirstMS  float64 `json:"t_first_ms,omitempty"` // the call, sent as early as possible, has returned
	// ThoughtMS is how long the call takes in a session that first thinks for [Report.ThinkMS].
	ThoughtMS float64 `json:"call_after_thinking_ms,omitempty"`
	// MemoryBytes is what the servers and all that stands before them hold, once they are ready. Spares have no such figure.
	MemoryBytes int64      `json:"memory_bytes,omitempty"`
	Coverage    []Coverage `json:"coverage"`
	Timeline    []Lane     `json:"timeline"`
}

// Coverage is how many servers' tools a turn has if it is sent at some moment.
type Coverage struct {
	AtMS    float64 `json:"at_ms"`
	Servers int     `json:"servers"`
}

// A Lane is one server's way through a session. Without preheat it is ready when it is listed.
type Lane struct {
	Server   string  `json:"server"`
	Tools    int     `json:"tools"`
	SpawnMS  float64 `json:"spawned_ms"`
	ListedMS float64 `json:"listed_ms"`
	ReadyMS  float64 `json:"ready_ms"`
}

// A Gate is one `preheat wait` over some of the servers.
type Gate struct {
	Need       []string `json:"need"`
	DeadlineMS float64  `json:"deadline_ms,omitempty"`
	server.Result
}

// A Skip is a server that was left out of the comparison.
type Skip struct {
	Server string `json:"server"`
	Cause  string `json:"cause"` // redacted, and one safe line
}

// Sees returns how many servers' tools a turn has that is sent at ms. Before the prompt there is no turn.
func (r Result) Sees(ms float64) (servers int) {
	for _, lane := range r.Timeline {
		if r.PromptMS <= ms && lane.ListedMS <= ms {
			servers++
		}
	}
	return servers
}

// summarize takes the median of each figure, from the sessions that were held for it.
func summarize(landmarks, first, thought []session) Result {
	r := Result{
		PromptMS:    medianMS(landmarks, func(s session) time.Duration { return s.prompt }),
		ToolsMS:     medianMS(landmarks, func(s session) time.Duration { return s.last(func(l lane) time.Duration { return l.listed }) }),
		ReadyMS:     medianMS(landmarks, func(s session) time.Duration { return s.last(func(l lane) time.Duration { return l.ready }) }),
		FirstMS:     medianMS(first, func(s session) time.Duration { return s.answered }),
		ThoughtMS:   medianMS(thought, func(s session) time.Duration { return s.answered - s.called }),
		MemoryBytes: median(landmarks, func(s session) int64 { return s.memory }),
	}
	for i, l := range landmarks[0].lanes {
		r.Timeline = append(r.Timeline, Lane{
			Server:   l.server,
			Tools:    l.tools,
			SpawnMS:  medianMS(landmarks, func(s session) time.Duration { return s.lanes[i].spawned }),
			ListedMS: medianMS(landmarks, func(s session) time.Duration { return s.lanes[i].listed }),
			ReadyMS:  medianMS(landmarks, func(s session) time.Duration { return s.lanes[i].ready }),
		})
	}
	for _, ms := range []float64{100, 250, 500, 750, 1000, 1250} {
		r.Coverage = append(r.Coverage, Coverage{ms, r.Sees(ms)})
	}
	return r
}

func medianMS(sessions []session, figure func(session) time.Duration) float64 {
	return text.Millis(median(sessions, figure))
}

func median[T ~int64](sessions []session, figure func(session) T) T {
	if len(sessions) == 0 {
		return 0
	}
	var values []T
	for _, s := range sessions {
		values = append(values, figure(s))
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}
