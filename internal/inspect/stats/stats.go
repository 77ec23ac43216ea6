// Package stats turns the record of usage into answers: which servers and tools are used, how slow
// they are, what fails, what their tools cost in context, and what preheat has saved.
//
// Start with [Read]. It starts no server.
package stats

import (
	"cmp"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/usage"
	"github.com/preheat-mcp/preheat/internal/text"
)

// bytesPerToken is a rule of thumb. The true figure depends on the model, and on how the client presents tools.
const bytesPerToken = 4

// A Report is the record since some time. Its lists are never nil.
type Report struct {
	Since   time.Time `json:"since"`
	Servers []Server  `json:"servers"` // those with the most calls first
	Saved   Saved     `json:"saved"`
}

// A Server is the record of all entries with one name.
type Server struct {
	Server          string `json:"server"`
	Sessions        int    `json:"sessions"`
	SessionsUsed    int    `json:"sessions_used"`
	SessionsLacking int    `json:"sessions_lacking"` // the client's first tool list went without it

	Start   profile.Summary `json:"start"` // its errors are the starts that failed
	Crashes int             `json:"crashes"`
	Overdue int             `json:"overdue"`

	Calls  int    `json:"calls"`
	Errors int    `json:"errors"`
	Tools  []Tool `json:"tools"` // that were called, the most called first

	ToolsListed     int            `json:"tools_listed"`
	UnusedTools     []string       `json:"unused_tools"`
	CatalogueBytes  int            `json:"catalogue_bytes"`
	CatalogueTokens int            `json:"catalogue_tokens"` // an estimate
	Changes         []usage.Change `json:"changes"`          // oldest first

	MemoryBytes int64 `json:"memory_bytes"` // just after its latest start
	Saved       Saved `json:"saved"`

	Starts usage.Times `json:"-"`
}

// A Tool is the calls of one tool. Only those that succeeded are samples of its time.
type Tool struct {
	Tool         string          `json:"tool"`
	Calls        int             `json:"calls"`
	Errors       int             `json:"errors"`
	Cancelled    int             `json:"cancelled"`
	Time         profile.Summary `json:"time"`
	HeldMS       float64         `json:"held_ms"` // this and the sizes are sums over all calls
	RequestBytes int64           `json:"request_bytes"`
	ResultBytes  int64           `json:"result_bytes"`

	Times usage.Times `json:"-"`
}

// Saved is what sessions would have cost more if they had started the server themselves and waited for it.
type Saved struct {
	WaitMS      float64 `json:"wait_ms"`      // in all
	Processes   int     `json:"processes"`    // that were never started, or were shared
	MemoryBytes int64   `json:"memory_bytes"` // in an average session
}

// Read returns the record since a time, of the server with this name or, if that is empty, of all.
func Read(home state.Dir, name string, since time.Time) (Report, error) {
	report := Report{Since: since, Servers: []Server{}}
	spans, err := usage.Read(home, name, since)
	if err != nil {
		return report, err
	}
	for _, span := range spans {
		s := serverOf(span, usage.LatestList(home, span.Server))
		report.Servers = append(report.Servers, s)
		// Servers boot side by side, so their waits overlap, and only the largest is certain.
		report.Saved.WaitMS = max(report.Saved.WaitMS, s.Saved.WaitMS)
		report.Saved.Processes += s.Saved.Processes
		report.Saved.MemoryBytes += s.Saved.MemoryBytes
	}
	slices.SortStableFunc(report.Servers, func(a, b Server) int { return cmp.Compare(b.Calls, a.Calls) })
	return report, nil
}

func serverOf(span usage.Span, list usage.ToolList) Server {
	s := Server{
		Server:          span.Server,
		SessionsLacking: span.SessionsLacking,
		Start:           profile.SummaryOf(span.Starts),
		Starts:          span.Starts,
		Crashes:         span.Crashes,
		Overdue:         span.Overdue,
		Tools:           []Tool{},
		ToolsListed:     len(list.Digests),
		UnusedTools:     []string{},
		CatalogueBytes:  list.Bytes,
		CatalogueTokens: list.Bytes / bytesPerToken,
		Changes:         append([]usage.Change{}, span.Changes...),
		MemoryBytes:     span.MemoryBytes,
		Saved:           savedIn(span),
	}
	s.Start.Errors = span.FailedStarts
	for name, calls := range span.Tools {
		s.Tools = append(s.Tools, toolOf(name, *calls))
		s.Calls += calls.Calls()
		s.Errors += calls.Errors()
	}
	// A session is counted when it begins and at its first call, which may be before the time that was asked for.
	s.SessionsUsed = max(span.SessionsUsed, min(s.Calls, 1))
	s.Sessions = max(span.Sessions, s.SessionsUsed)
	slices.SortFunc(s.Tools, func(a, b Tool) int { return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Tool, b.Tool)) })
	for _, name := range list.Names() {
		if span.Tools[name] == nil {
			s.UnusedTools = append(s.UnusedTools, name)
		}
	}
	return s
}

func toolOf(name string, calls usage.Tool) Tool {
	return Tool{
		Tool: name, Calls: calls.Calls(), Errors: calls.Errors(), Cancelled: calls.Cancelled,
		Time: profile.SummaryOfCalls(calls), Times: calls.Took,
		HeldMS: text.Millis(calls.Held), RequestBytes: calls.RequestBytes, ResultBytes: calls.ResultBytes,
	}
}

// savedIn counts the boots that passed behind a served list or never happened, less the time for which calls were held.
func savedIn(span usage.Span) Saved {
	unstarted := max(span.Sessions-span.SessionsStarted, 0)
	wait := span.BootHidden + time.Duration(unstarted)*span.Starts.At(span.Starts.N()/2)
	for _, tool := range span.Tools {
		wait -= tool.Held
	}
	saved := Saved{WaitMS: text.Millis(max(wait, 0))}
	if span.Sessions > 0 && span.MemoryBytes > 0 { // a remote server has no process to save
		saved.Processes = min(unstarted+span.SessionsSharing, span.Sessions)
		saved.MemoryBytes = span.MemoryBytes * int64(saved.Processes) / int64(span.Sessions)
	}
	return saved
}
