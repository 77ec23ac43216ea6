// Package doctor checks that a configuration is what its user thinks it is.
//
// Start with [Examine]. It starts the real servers side by side, calls no tool and changes no file.
// A root cause is reported once, without the findings that follow from it.
package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Options are what an examination needs. None may be left out.
type Options struct {
	Direct   inspect.Direct
	IsWarm   func(server.Spec) bool
	Limit    time.Duration // for the whole examination
	Progress func(line string)
}

// A patient is a server under examination.
type patient struct {
	name    string
	entry   *config.Entry  // nil for a server from the command line
	client  *config.Client // with nothing known about it for such a server
	server  server.Spec
	secrets *secret.Set

	startable bool
	warm      bool
	seen      *observation // nil if it was not started
	findings  []Finding
}

// Examine checks the entries in these files that apply in the working folder.
// If ctx ends early, it reports what it has.
func Examine(ctx context.Context, files []*config.File, o Options) Report {
	var entries []config.Entry
	var unreadable []Finding
	for _, file := range files {
		if entries = append(entries, file.Entries...); file.Err != nil {
			unreadable = append(unreadable, digest([]Finding{{
				Code: BadConfig, Severity: Error, Client: file.Client.ID, File: text.Line(file.Path),
				Summary: secret.Mask(text.Line(file.Err.Error())), Fix: "mend the file: its client cannot read it either",
			}})...)
		}
	}
	var patients []*patient
	for _, entry := range config.Effective(entries) {
		server, err := entry.Server()
		p := &patient{name: entry.Name, entry: &entry, client: entry.Client, server: server, secrets: server.Secrets()}
		p.checkDuplicates(entries)
		p.startable = p.checkEntry(err) && p.checkCommand()
		patients = append(patients, p)
	}
	report := examine(ctx, patients, o)
	report.Findings, report.Unreadable = append(report.Findings, unreadable...), unreadable
	return report
}

// ExamineOne checks a server that belongs to no client.
func ExamineOne(ctx context.Context, s server.Spec, o Options) Report {
	p := &patient{name: s.Name, client: new(config.Client), server: s, secrets: s.Secrets()}
	p.startable = p.checkCommand()
	return examine(ctx, []*patient{p}, o)
}

func examine(ctx context.Context, patients []*patient, o Options) Report {
	observeAll(ctx, patients, o)
	for _, p := range patients {
		if p.seen == nil || !p.checkStart() {
			continue
		}
		p.warm = p.wrapped() && o.IsWarm(p.server)
		p.checkSpeed()
		p.checkNoise()
		p.checkHandshake()
		p.checkNames()
		p.checkSchemas()
		p.checkWrapping()
		p.suggestMode()
	}
	checkTogether(patients)

	report := Report{Findings: []Finding{}, Servers: []Server{}, Interrupted: ctx.Err() != nil}
	for _, p := range patients {
		server := p.summary()
		report.Servers, report.Findings = append(report.Servers, server), append(report.Findings, server.Findings...)
	}
	return report
}

func (p *patient) summary() Server {
	s := Server{Name: text.Line(p.name), Client: p.client.ID, ClientName: p.client.Name, Findings: digest(p.findings)}
	if p.entry != nil {
		s.File = text.Line(p.entry.File.Path)
	}
	if p.up() {
		s.ReadyMS, s.Tools, s.MemoryBytes = text.Millis(p.seen.took), len(p.tools()), p.seen.memory
	}
	for i := range s.Findings {
		f := &s.Findings[i]
		f.Server, f.Client, f.File = s.Name, s.Client, s.File
	}
	return s
}

// add records a finding, and returns it for its fix and evidence.
func (p *patient) add(code Code, severity Severity, format string, args ...any) note {
	p.findings = append(p.findings, Finding{Code: code, Severity: severity, Summary: p.clean(format, args...)})
	return note{p, len(p.findings) - 1}
}

// A note is a finding that is being written.
type note struct {
	patient *patient
	index   int
}

func (n note) quoting(lines []string) note {
	n.patient.findings[n.index].Evidence = slices.Clone(lines)
	return n
}

func (n note) fix(format string, args ...any) {
	n.patient.findings[n.index].Fix = n.patient.clean(format, args...)
}

func (p *patient) clean(format string, args ...any) string {
	return inspect.Clean(p.secrets, fmt.Sprintf(format, args...), 1000)
}

func (p *patient) up() bool      { return p.seen != nil && p.seen.outcome == listed }
func (p *patient) wrapped() bool { return p.entry != nil && p.entry.Shim != nil }

// clientName names the client in a sentence.
func (p *patient) clientName() string {
	if p.entry == nil || p.client.ID == "unknown" {
		return "the client"
	}
	return p.client.Name
}

// command returns a preheat command line that works on the patient's file.
func (p *patient) command(name string) string {
	if p.entry == nil || p.entry.Scope == config.User || p.entry.Scope == config.Local {
		return "preheat " + name
	}
	path := p.entry.File.Path
	if here, err := os.Getwd(); err == nil {
		path = strings.TrimPrefix(path, here+string(filepath.Separator))
	}
	return "preheat " + name + " -c " + text.Word(path)
}
