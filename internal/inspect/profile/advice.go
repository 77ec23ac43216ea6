package profile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/state/usage"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Heaviest is the server that is ready last when all start side by side.
type Heaviest struct {
	Name           string  `json:"name"`
	ReadyMS        float64 `json:"t_ready_ms"`
	ReadyWithoutMS float64 `json:"t_ready_without_ms"`
}

// conclude turns the samples into figures and advice.
func (s *subject) conclude() *Server {
	for _, b := range []*Boundary{s.Connect, s.List, s.Call} {
		if b != nil {
			b.summarize()
		}
	}
	later := s.Connect.Samples
	if s.FirstStartMS > 0 {
		later = later[1:]
	}
	s.LaterStartMS = median(later)
	s.ReadyMS = median(s.ready)
	s.LauncherMS = median(s.preludes)
	s.ToolsMeasured = len(s.measured)
	s.Recommended = Recommended{StartupMS: wholeMillis(s.startCeiling()), ListMS: wholeMillis(s.List.Ceiling()), CallMS: wholeMillis(s.callCeiling())}
	s.Advice = []string{}
	s.adviseOnStart()
	s.adviseOnCeilings()
	s.adviseOnRecord()
	if s.MemoryBytes > 0 {
		var why string
		s.Recommended.Start, why = inspect.SuggestMode(Duration(s.ReadyMS), s.MemoryBytes)
		s.advise("%s.", why)
	}
	return &s.Server
}

func wholeMillis(d time.Duration) *int64 {
	if d == 0 {
		return nil
	}
	return new(d.Milliseconds())
}

func (s *Server) advise(format string, args ...any) {
	s.Advice = append(s.Advice, fmt.Sprintf(format, args...))
}

func (s *subject) adviseOnStart() {
	first := Duration(s.FirstStartMS)
	later := Duration(s.LaterStartMS)
	if later > 0 && first > 2*later && first-later > 100*time.Millisecond {
		s.advise("The first start took %s and later ones %s, as after an install or with a cold disk cache. The start timeout allows for that.",
			text.Duration(first), text.Duration(later))
	}
	if s.Launcher != "" && s.Connect.N > 0 {
		s.adviseOnLauncher(s.program.Identity() != "")
	}
}

// adviseOnLauncher says what a launcher such as npx adds to a start. Skippable tells whether preheat can do without it.
func (s *subject) adviseOnLauncher(skippable bool) {
	remedy := "Install the package and run its program directly to save that."
	if skippable {
		remedy = "A server that starts through preheat saves that."
	}
	switch {
	case skippable && s.options.Fronted[s.entry.ID()]: // the samples were taken without it
	case s.LauncherMS >= s.Connect.P50/10:
		s.advise("%s of the %s to connect go to %s, before the server starts. %s",
			text.Duration(Duration(s.LauncherMS)), text.Duration(Duration(s.Connect.P50)), s.Launcher, remedy)
	case s.LauncherMS == 0:
		s.advise("The time to connect includes what %s takes before the server starts. %s", s.Launcher, remedy)
	}
}

func (s *Server) adviseOnCeilings() {
	for _, step := range s.Steps() {
		if step.Hangs > 0 && step.N > 0 {
			s.advise("The %s ceiling leaves out %s of unknown length. If the server was only slow, profile again with a longer --timeout.",
				step.Name, text.Count(step.Hangs, "hang"))
		}
	}
	if s.ToolsMeasured > 0 && s.ToolsMeasured < s.Tools {
		s.advise("The call timeout is based on %d of %s; the others may take longer.", s.ToolsMeasured, text.Count(s.Tools, "tool"))
	}
}

// adviseOnRecord explains a ceiling that the profile's own samples do not.
func (s *Server) adviseOnRecord() {
	if s.startCeiling() > max(s.Connect.Ceiling(), s.List.Ceiling()) {
		s.advise("The start timeout follows from the slowest of %s in real sessions: %s.",
			text.Count(s.Recorded.Starts, "start"), Arithmetic(s.Recorded.SlowestStartMS))
	}
	if s.callCeiling() > s.Call.Ceiling() {
		s.advise("The call timeout follows from the slowest of %s in real sessions, which went to %s: %s.",
			text.Count(s.Recorded.Calls, "call"), s.Recorded.SlowestTool, Arithmetic(s.Recorded.SlowestCallMS))
	}
	if s.ToolsMeasured == 0 && len(s.Recorded.Tools) > 0 && len(s.Recorded.Tools) < s.Tools {
		s.advise("There are enough recorded calls for only %d of its %d tools; the others may take longer.", len(s.Recorded.Tools), s.Tools)
	}
}

func (r *Report) conclude() {
	r.Advice = []string{}
	up := slices.DeleteFunc(slices.Clone(r.Servers), func(s *Server) bool { return s.List.N == 0 })
	slices.SortStableFunc(up, func(a, b *Server) int { return cmp.Compare(b.ReadyMS, a.ReadyMS) })
	if len(up) > 1 {
		r.Heaviest = &Heaviest{up[0].Name, up[0].ReadyMS, up[1].ReadyMS}
		r.Advice = append(r.Advice, fmt.Sprintf("The heaviest server is %q. With it, every server can take a call after %s; without it that would be %s.",
			up[0].Name, text.Duration(Duration(up[0].ReadyMS)), text.Duration(Duration(up[1].ReadyMS))))
	}
	if slices.ContainsFunc(up, func(s *Server) bool { return s.Call == nil && s.callCeiling() == 0 && s.Tools > 0 }) {
		r.Advice = append(r.Advice, fmt.Sprintf("A server gets a call timeout once your sessions have called one of its tools %d times. "+
			"Profile makes no call unasked, since a call may change your data; name a harmless tool with --call 'SERVER/TOOL={…}'.", usage.EnoughCalls))
	}
}
