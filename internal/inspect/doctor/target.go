package doctor

import (
	"fmt"
	"slices"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/coverage"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A target is one server under examination, with what has been found about it.
type target struct {
	name     string
	entry    *config.Entry  // nil for a server from the command line
	client   *config.Client // empty for such a server
	spec     server.Spec
	secrets  *secret.Set
	coverage coverage.Server

	startable bool
	warm      bool
	start     *observation // nil if it was not started
	findings  []Finding
}

func (t *target) summary() Server {
	s := Server{Name: text.Line(t.name), Client: t.client.ID, ClientName: t.client.Name, Findings: digest(t.findings)}
	if t.entry != nil {
		s.File = text.Line(t.entry.File.Path)
	}
	if t.up() {
		s.ReadyMS = text.Millis(t.start.took)
		s.Tools = len(t.tools())
		s.MemoryBytes = t.start.memory
	}
	for i := range s.Findings {
		f := &s.Findings[i]
		f.Server = s.Name
		f.Client = s.Client
		f.File = s.File
	}
	return s
}

// add records a finding, and returns it for its fix and evidence.
func (t *target) add(code Code, severity Severity, format string, args ...any) note {
	t.findings = append(t.findings, Finding{Code: code, Severity: severity, Summary: t.clean(format, args...)})
	return note{t, len(t.findings) - 1}
}

// A note is a finding that is being written.
type note struct {
	target *target
	index  int
}

func (n note) quoting(lines []string) note {
	n.target.findings[n.index].Evidence = slices.Clone(lines)
	return n
}

func (n note) fix(format string, args ...any) {
	n.target.findings[n.index].Fix = n.target.clean(format, args...)
}

func (t *target) clean(format string, args ...any) string {
	return inspect.Clean(t.secrets, fmt.Sprintf(format, args...), 1000)
}

// up reports whether the server started and listed its tools.
func (t *target) up() bool { return t.start != nil && t.start.outcome == listed }

// fronted reports whether the client reaches the server through preheat.
func (t *target) fronted() bool {
	return t.coverage.Way == coverage.ByEntry || t.coverage.Way == coverage.ByPrefix
}

// clientName names the client in a sentence.
func (t *target) clientName() string {
	if !t.client.Known() {
		return "the client"
	}
	return t.client.Name
}

// command returns a preheat command line that works on the target's file.
func (t *target) command(name string) string {
	if t.entry == nil {
		return "preheat " + name
	}
	return coverage.Command(name, *t.entry)
}
