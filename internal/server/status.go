package server

import (
	"strings"
	"time"
)

// A State is where a server is in its life.
type State string

// The states.
const (
	Idle       State = "idle" // not started, or stopped until a call needs it
	Starting   State = "starting"
	Ready      State = "ready"
	Stuck      State = "stuck" // starting, but quiet for far longer than usual
	Restarting State = "restarting"
	Failed     State = "failed"
	NeedsLogin State = "needs-login"
	Stopped    State = "stopped"
)

// Unwell reports whether the state calls for attention.
func (s State) Unwell() bool { return s == Stuck || s == Restarting || s == Failed || s == NeedsLogin }

// A Status is one server at one moment.
type Status struct {
	Server   string
	State    State
	Cause    string // of the last failure, redacted; it stays after a recovery
	Client   string // the name that the client gave
	PID      int    // of the server's process, if it has one
	ReadyIn  time.Duration
	Restarts int
	Calls    int64
	Tools    int  // how many the catalogue has
	Listed   bool // the client has been given a tool list, or an opening that declares none
	StandIn  bool // the client has preheat_status in place of the real tools
}

// Missing is a server that cannot take a call, and why.
type Missing struct {
	Server string `json:"server"`
	State  State  `json:"state"`
	Cause  string `json:"cause"` // for a person: it may quote what the server printed
}

// OutputMark parts preheat's own words in a cause from the last lines that the server printed.
const OutputMark = "; last output: "

// ForModel returns m without anything that the server printed, which no masking can make safe for a model.
func (m Missing) ForModel() Missing {
	m.Cause, _, _ = strings.Cut(m.Cause, OutputMark)
	return m
}

// A Result is the outcome of waiting for a set of servers. Its lists are never nil.
type Result struct {
	Ready    []string  `json:"ready"`
	Missing  []Missing `json:"missing"`
	WaitedMS float64   `json:"waited_ms"`
}

// A Meter is told how long things took. It is called on the relay's path, so it must not block.
type Meter interface {
	Held(server string, d time.Duration)   // a call waited for its server
	Called(server string, d time.Duration) // a server answered a call
}

// MinCeiling is the least that [Ceiling] gives.
const MinCeiling = 5 * time.Second

// Ceiling returns the timeout that follows from the worst time seen.
// One from an average would fail the heaviest server every time.
func Ceiling(worst time.Duration) time.Duration { return max(3*worst, MinCeiling) }
