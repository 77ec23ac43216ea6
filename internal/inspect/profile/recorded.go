package profile

import (
	"maps"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/state/usage"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Recorded is what real sessions have seen of a server. They start it side by side with others,
// and call tools that a profile must not, so their worst times count towards the ceilings.
type Recorded struct {
	Starts         int     `json:"starts"`
	SlowestStartMS float64 `json:"slowest_start_ms"`

	Calls         int     `json:"calls"` // that the server answered
	SlowestCallMS float64 `json:"slowest_call_ms"`
	SlowestTool   string  `json:"slowest_tool,omitzero"`
	// Tools are those with enough recorded calls to give a call timeout.
	Tools []RecordedTool `json:"tools"`
}

// A RecordedTool is the recorded calls of one tool.
type RecordedTool struct {
	Tool string  `json:"tool"`
	Time Summary `json:"time"`
}

func readRecord(home state.Dir, s server.Spec) Recorded {
	span := usage.OfEntry(home, s)
	// The history of the latest starts is older than the record, and may have some that it lacks.
	history := journal.Starts(home, s.ID())
	recorded := Recorded{
		Starts:         max(span.Starts.N(), len(history)),
		SlowestStartMS: text.Millis(slices.Max(append(history, span.Starts.Max))),
		Tools:          []RecordedTool{},
	}
	for _, name := range slices.Sorted(maps.Keys(span.Tools)) {
		tool := span.Tool(name)
		recorded.Calls += tool.Answered()
		slowest := text.Millis(tool.Slowest())
		if slowest > recorded.SlowestCallMS {
			recorded.SlowestCallMS = slowest
			recorded.SlowestTool = name
		}
		if tool.Took.N() >= usage.EnoughCalls {
			recorded.Tools = append(recorded.Tools, RecordedTool{name, SummaryOfCalls(tool)})
		}
	}
	return recorded
}

// worstStart returns the longest that connect and list have taken, in the profile or in a session.
func (s *Server) worstStart() time.Duration {
	return max(s.Connect.worst()+s.List.worst(), roundUp(s.Recorded.SlowestStartMS))
}

// startCeiling returns the start timeout, or zero if the server did not come up.
func (s *Server) startCeiling() time.Duration {
	measured := max(s.Connect.Ceiling(), s.List.Ceiling())
	if measured == 0 {
		return 0
	}
	return max(measured, server.Ceiling(roundUp(s.Recorded.SlowestStartMS)))
}

// worstCall counts even a tool with few recorded calls, since a timeout must not fail what has been seen to work.
func (s *Server) worstCall() time.Duration {
	return max(s.Call.worst(), roundUp(s.Recorded.SlowestCallMS))
}

// callCeiling returns the call timeout, or zero if no tool was measured and none has enough recorded calls.
func (s *Server) callCeiling() time.Duration {
	if s.Call.Ceiling() == 0 && len(s.Recorded.Tools) == 0 {
		return 0
	}
	return server.Ceiling(s.worstCall())
}
