// Package doctor checks that a configuration is what its user thinks it is.
//
// Start with [Examine]. It starts the real servers side by side, calls no tool and changes no config.
// A root cause is reported once, without the findings that follow from it.
package doctor

import (
	"context"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/state/overrides"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/coverage"
	"github.com/preheat-mcp/preheat/internal/config/install"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Options are what an examination needs. None may be left out.
type Options struct {
	Home     state.Dir
	Direct   inspect.Direct
	IsWarm   func(server.Spec) bool
	Limit    time.Duration // for the whole examination
	Progress func(line string)
}

// Examine checks the entries in these files that apply in the working folder.
// If ctx ends early, it reports what it has.
func Examine(ctx context.Context, files []*config.File, o Options) Report {
	entries := config.Entries(files)
	checker := coverage.NewChecker(o.Home)
	var targets []*target
	for _, entry := range config.Effective(entries) {
		spec, err := entry.Server()
		t := &target{name: entry.ClientName(), entry: &entry, client: entry.Client, spec: spec, secrets: spec.Secrets(), coverage: checker.Check(entry)}
		if t.fronted() {
			t.spec, _ = overrides.Apply(spec, o.Home)
		}
		t.checkDuplicates(entries)
		t.startable = t.checkEntry(err) && t.checkCommand()
		targets = append(targets, t)
	}
	report := examine(ctx, targets, o)
	report.General = slices.Concat(checkFiles(files), checkCopies(o.Home))
	report.Findings = append(report.Findings, report.General...)
	return report
}

// ExamineOne checks a server that belongs to no client.
func ExamineOne(ctx context.Context, s server.Spec, o Options) Report {
	t := &target{name: s.Name, client: new(config.Client), spec: s, secrets: s.Secrets()}
	t.startable = t.checkCommand()
	return examine(ctx, []*target{t}, o)
}

func examine(ctx context.Context, targets []*target, o Options) Report {
	observeAll(ctx, targets, o)
	for _, t := range targets {
		if t.start == nil {
			continue
		}
		t.warm = t.fronted() && o.IsWarm(t.spec)
		cameUp := t.checkStart()
		if !cameUp {
			continue
		}
		if !t.fronted() && t.client.TurnWait.Key != "" {
			t.recordStart(o.Home)
		}
		t.checkSpeed()
		t.checkNoise()
		t.checkHandshake()
		t.checkNames()
		t.checkSchemas()
		t.checkCoverage()
		t.suggestMode()
	}
	checkTogether(targets)

	report := Report{Findings: []Finding{}, Servers: []Server{}, Interrupted: ctx.Err() != nil}
	for _, t := range targets {
		summary := t.summary()
		report.Servers = append(report.Servers, summary)
		report.Findings = append(report.Findings, summary.Findings...)
	}
	return report
}

func checkFiles(files []*config.File) []Finding {
	var findings []Finding
	for _, file := range files {
		if file.Err != nil {
			cause := secret.Mask(text.Line(file.Err.Error()))
			findings = append(findings, Finding{
				Code: BadConfig, Severity: Error, Client: file.Client.ID, File: text.Line(file.Path),
				Summary: cause, Message: cause, Fix: "fix the file: its client cannot read it either",
			})
		}
	}
	return findings
}

// checkCopies finds the copies of preheat that entries go on running after an upgrade.
func checkCopies(home state.Dir) []Finding {
	var findings []Finding
	for _, path := range install.FindFolder().OutdatedCopies(home) {
		summary := text.Line(config.Abbreviate(path)) + " is a copy of another version of preheat than this one, and clients still run it"
		findings = append(findings, Finding{
			Code: OutdatedCopy, Severity: Warning, File: text.Line(path), Summary: summary, Message: summary, Fix: "preheat install",
		})
	}
	return findings
}
