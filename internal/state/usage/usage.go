// Package usage is the record of how servers were used: sessions, starts, calls and changes of tools.
//
// A session adds up what happens in a [Span], and [Append] stores that about once a second. Spans
// only ever add up, so old ones are merged to bound the record, and [Read] gives the same totals
// afterwards. No argument and no result of a call is ever part of it.
package usage

import "time"

const (
	// EnoughCalls is how many recorded calls of a tool it takes before its slowest is relied on.
	EnoughCalls = 20

	// OtherTools stands for the tools past maxTools, and for names longer than maxToolName.
	OtherTools  = "(other tools)"
	maxTools    = 5000
	maxToolName = 256
	maxChanges  = 50
)

// An Outcome is how a call ended.
type Outcome int

// The outcomes.
const (
	Succeeded Outcome = iota
	Errored           // the server answered with an error, or with a result marked isError
	Cancelled         // by the client, or by the end of the session
	TimedOut          // after --call-timeout
	Lost              // the server ended without answering
	Refused           // preheat did not send it
)

// A Call is one finished call of a tool.
type Call struct {
	Tool         string
	Took         time.Duration // from sending it to its end
	Held         time.Duration // before it was sent
	RequestBytes int
	ResultBytes  int
	Outcome      Outcome
}

// A Tool is the sum of one tool's calls.
type Tool struct {
	Took         Times         `json:"took,omitzero"` // of the calls that succeeded
	SlowestError time.Duration `json:"slowest_error_ns,omitempty"`
	Errored      int           `json:"errored,omitempty"`
	Cancelled    int           `json:"cancelled,omitempty"`
	TimedOut     int           `json:"timed_out,omitempty"`
	Lost         int           `json:"lost,omitempty"`
	Refused      int           `json:"refused,omitempty"`

	Held         time.Duration `json:"held_ns,omitempty"`
	RequestBytes int64         `json:"request_bytes,omitempty"`
	ResultBytes  int64         `json:"result_bytes,omitempty"`
}

// Calls returns how many calls there were, however they ended.
func (t Tool) Calls() int { return t.Took.N() + t.Cancelled + t.Errors() }

// Errors returns how many calls gave the client an error.
func (t Tool) Errors() int { return t.Errored + t.TimedOut + t.Lost + t.Refused }

// Answered returns how many calls the server answered, with a result or with an error.
func (t Tool) Answered() int { return t.Took.N() + t.Errored }

// Slowest returns the longest that the server took to answer.
func (t Tool) Slowest() time.Duration { return max(t.Took.Max, t.SlowestError) }

func (t *Tool) add(call Call) {
	switch call.Outcome {
	case Succeeded:
		t.Took.Add(call.Took)
	case Errored:
		t.Errored++
		t.SlowestError = max(t.SlowestError, call.Took)
	case Cancelled:
		t.Cancelled++
	case TimedOut:
		t.TimedOut++
	case Lost:
		t.Lost++
	case Refused:
		t.Refused++
	}
	t.Held += call.Held
	t.RequestBytes += int64(call.RequestBytes)
	t.ResultBytes += int64(call.ResultBytes)
}

// Merge adds the calls of other.
func (t *Tool) Merge(other Tool) {
	t.Took.Merge(other.Took)
	t.SlowestError = max(t.SlowestError, other.SlowestError)
	t.Errored += other.Errored
	t.Cancelled += other.Cancelled
	t.TimedOut += other.TimedOut
	t.Lost += other.Lost
	t.Refused += other.Refused
	t.Held += other.Held
	t.RequestBytes += other.RequestBytes
	t.ResultBytes += other.ResultBytes
}

// A Span is what happened with one entry of a server in a stretch of time.
type Span struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"` // of its end
	Server  string    `json:"server"`
	Entry   string    `json:"entry"` // the server's ID

	Sessions        int `json:"sessions,omitempty"`
	SessionsStarted int `json:"sessions_started,omitempty"` // in the others the server never ran
	SessionsUsed    int `json:"sessions_used,omitempty"`
	SessionsLacking int `json:"sessions_lacking,omitempty"` // the first tool list went without the server
	SessionsSharing int `json:"sessions_sharing,omitempty"` // they joined a process that another session was on

	Starts       Times `json:"starts,omitzero"`
	FailedStarts int   `json:"failed_starts,omitempty"`
	Crashes      int   `json:"crashes,omitempty"` // failures after the server was ready
	Overdue      int   `json:"overdue,omitempty"`
	// BootHidden is how much of the server's boots passed while the client already had its tools.
	BootHidden  time.Duration `json:"boot_hidden_ns,omitempty"`
	MemoryBytes int64         `json:"memory_bytes,omitempty"` // just after the latest start

	Tools   map[string]*Tool `json:"tools,omitempty"`
	Changes []Change         `json:"changes,omitempty"`
}

// AddCall counts a finished call.
func (s *Span) AddCall(call Call) { s.tool(call.Tool).add(call) }

// Tool returns the sum of a tool's calls, which is zero if it had none.
func (s *Span) Tool(name string) Tool {
	tool := s.Tools[name]
	if tool == nil {
		return Tool{}
	}
	return *tool
}

// tool returns where a tool's calls are counted. Clients can call any name, so the names are bounded.
func (s *Span) tool(name string) *Tool {
	tool := s.Tools[name]
	if tool != nil {
		return tool
	}
	if name != OtherTools && (len(s.Tools) >= maxTools || len(name) > maxToolName) {
		return s.tool(OtherTools)
	}
	if s.Tools == nil {
		s.Tools = map[string]*Tool{}
	}
	tool = new(Tool)
	s.Tools[name] = tool
	return tool
}

// RenameTools gives each tool the name that rename returns for it.
func (s *Span) RenameTools(rename func(name string) string) {
	tools := s.Tools
	s.Tools = nil
	for name, tool := range tools {
		s.tool(rename(name)).Merge(*tool)
	}
}

// Merge adds a later span.
func (s *Span) Merge(later Span) {
	s.Version = later.Version
	s.Time = later.Time
	s.Server = later.Server
	s.Entry = later.Entry
	s.Sessions += later.Sessions
	s.SessionsStarted += later.SessionsStarted
	s.SessionsUsed += later.SessionsUsed
	s.SessionsLacking += later.SessionsLacking
	s.SessionsSharing += later.SessionsSharing
	s.Starts.Merge(later.Starts)
	s.FailedStarts += later.FailedStarts
	s.Crashes += later.Crashes
	s.Overdue += later.Overdue
	s.BootHidden += later.BootHidden
	if later.MemoryBytes > 0 {
		s.MemoryBytes = later.MemoryBytes
	}
	for name, tool := range later.Tools {
		if tool != nil { // only a damaged file has a null here
			s.tool(name).Merge(*tool)
		}
	}
	s.Changes = append(s.Changes, later.Changes...)
	s.Changes = s.Changes[max(len(s.Changes)-maxChanges, 0):]
}
