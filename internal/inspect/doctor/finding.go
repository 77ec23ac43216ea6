package doctor

import (
	"cmp"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/coverage"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A Code names a kind of finding. Scripts may rely on it.
type Code string

// The codes.
const (
	BadConfig      Code = "bad-config"
	UnsetVariable  Code = "unset-variable"
	NoPackage      Code = "no-package"
	NotFound       Code = "not-found"
	Exited         Code = "exited"
	Unreachable    Code = "unreachable"
	NeedsLogin     Code = "needs-login"
	Slow           Code = "slow"
	Stuck          Code = "stuck"
	BufferedStdout Code = "buffered-stdout"
	StdoutNoise    Code = "stdout-noise"
	BadHandshake   Code = "bad-handshake"
	BadSchema      Code = "bad-schema"
	BadName        Code = "bad-name"
	TooManyTools   Code = "too-many-tools"
	Collision      Code = "collision"
	Duplicate      Code = "duplicate"
	AlwaysLoad     Code = "always-load"
	NotWrapped     Code = "not-wrapped"
	NotWarm        Code = "not-warm"
	ShimMissing    Code = "shim-missing"
	StartMode      Code = "start-mode"
	NotChecked     Code = "not-checked"
	Blocked        Code = "blocked"
	UsesUpWait     Code = "uses-up-wait"
	OutdatedCopy   Code = "outdated-copy"
)

// A Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // the client will lack the server or some of its tools
	Warning Severity = "warning" // it may
	Info    Severity = "info"
)

func (s Severity) rank() int { return slices.Index([]Severity{Info, Warning, Error}, s) }

// A Finding is one thing that is not as the user may think. Its text is redacted and safe to show.
type Finding struct {
	Server   string   `json:"server"` // empty if it is about no one server
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"` // the summary, and then the evidence
	Fix      string   `json:"fix"`
	Client   string   `json:"client,omitzero"`
	File     string   `json:"file,omitzero"`

	Summary  string   `json:"-"` // worded to follow the server's name
	Evidence []string `json:"-"`
}

// A Report is the outcome of an examination.
type Report struct {
	Findings    []Finding `json:"findings"`
	Servers     []Server  `json:"servers"`
	Interrupted bool      `json:"interrupted"`

	Coverage *coverage.Summary `json:"coverage,omitzero"` // nil for a server from the command line

	General []Finding `json:"-"` // those among Findings that are about no one server
}

// A Server is one entry that was examined.
type Server struct {
	Name        string  `json:"name"`
	Client      string  `json:"client,omitzero"`
	File        string  `json:"file,omitzero"`
	ReadyMS     float64 `json:"ready_ms,omitzero"` // zero if it did not come up
	Tools       int     `json:"tools"`
	MemoryBytes int64   `json:"memory_bytes,omitzero"`

	ClientName string    `json:"-"`
	Findings   []Finding `json:"-"` // the gravest first
}

// Worst returns the severity of the server's gravest finding, or [Info] if it has none.
func (s Server) Worst() Severity {
	if len(s.Findings) == 0 {
		return Info
	}
	return s.Findings[0].Severity
}

// Failed reports whether any finding is an error.
func (r Report) Failed() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity == Error })
}

// mostOfOneCode keeps a server with a thousand bad tools from burying the others.
const mostOfOneCode = 10

// digest orders one server's findings, and folds those of one code that are past the limit into the last.
func digest(findings []Finding) (kept []Finding) {
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(b.Severity.rank(), a.Severity.rank()) })
	total := map[Code]int{}
	seen := map[Code]int{}
	for _, f := range findings {
		total[f.Code]++
	}
	for _, f := range findings {
		seen[f.Code]++
		if seen[f.Code] > mostOfOneCode {
			continue
		}
		if more := total[f.Code] - mostOfOneCode; seen[f.Code] == mostOfOneCode && more > 0 {
			f.Evidence = append(f.Evidence, "and "+text.Count(more, "more finding")+" of this kind")
		}
		f.Message = strings.Join(append([]string{f.Summary}, f.Evidence...), "; ")
		kept = append(kept, f)
	}
	return kept
}
