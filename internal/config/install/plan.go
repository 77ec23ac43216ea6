// Package install puts preheat in front of the servers in clients' config files, and takes it out again.
//
// [Setup.Install], [Setup.Uninstall] and [Setup.SetTimeouts] each plan a [Rewrite] per file, to be shown
// and then written. A file holds its old content or its new at every moment, and uninstalling gives back
// the original bytes, along with whatever else has changed since.
package install

import (
	"errors"
	"fmt"
	"slices"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// A Setup is what all changes of one run share. Only Install needs more than Home.
type Setup struct {
	Home    state.Dir
	Binary  Binary
	Options server.Options // for every wrapped entry

	system string // see [config.PolicyOf]
}

// A Rewrite is the planned change of one file. Its changes and notes are ready to show, with secrets masked.
type Rewrite struct {
	Path    string
	Title   string // whose file it is
	Shared  bool   // other people may use this file too
	Changes []Change
	Notes   []Note
	Err     error // why the file cannot be changed

	// Wrapped holds the entries that run through preheat once the file is written.
	Wrapped []config.Entry
	// Released holds the spare and shared servers whose entries change, so that the keeper should let go of them.
	Released []server.Spec

	before, after []byte // nil if there is no file
	record        record
	dropFolder    bool            // the file was made with its folder, which goes with it if nothing else is there
	again         func() *Rewrite // plans anew, from the file as it is then
}

// A Change is one line of a diff.
type Change struct{ Name, Before, After string }

// A Note says why something stays as it is.
type Note struct{ Name, Text string }

// A draft gathers the edits to one config file.
type draft struct {
	*Rewrite
	file *config.File
	doc  *document.Document
	edit document.Edit
	want map[*document.Node][]string // the command line that an entry must come out with
}

// plan lets change edit each entry of a file, and checks the outcome by reading it as a client would.
func (s Setup) plan(file *config.File, change func(*draft)) *Rewrite {
	r := &Rewrite{Path: file.Path, Title: file.Client.Name, Shared: file.Scope == config.Project, Err: file.Err}
	if r.Err != nil {
		return r
	}
	r.before, r.record = file.Document.Bytes(), loadRecord(s.Home, file.Path)
	r.again = func() *Rewrite { return s.plan(file.Reread(), change) }
	d := &draft{Rewrite: r, file: file, doc: file.Document, want: map[*document.Node][]string{}}
	change(d)
	if err := d.finish(); err != nil {
		r.Changes, r.Wrapped, r.Err = nil, nil, fmt.Errorf("%s: cannot be changed safely: %w", file.Path, err)
	}
	return r.checkWritable()
}

func (d *draft) finish() error {
	doc, err := d.doc.Apply(d.edit)
	if err != nil {
		return err
	}
	d.after = doc.Bytes()
	entries := d.file.With(doc).Entries
	if len(entries) != len(d.file.Entries) {
		return errors.New("its servers would not all be kept")
	}
	for i, was := range d.file.Entries {
		want, listed := d.want[was.Node]
		if !listed {
			want = was.Argv
		}
		now := entries[i]
		if !slices.Equal(now.Argv, want) || now.Name != was.Name || now.Disabled != was.Disabled || (now.Err == nil) != (was.Err == nil) {
			return fmt.Errorf("server %q would not read as intended", was.Name)
		}
		if listed && now.Shim != nil {
			d.Wrapped = append(d.Wrapped, now)
		}
	}
	return nil
}

// setArgv notes that edit gives an entry a new command line.
func (d *draft) setArgv(e config.Entry, argv []string, edit document.Edit) {
	if d.want[e.Node] = argv; !slices.Equal(argv, e.Argv) {
		d.edit = append(d.edit, edit...)
		server, _ := e.Server()
		if server.Start.Kept() {
			d.Released = append(d.Released, server)
		}
		secrets := server.Secrets()
		d.Changes = append(d.Changes, Change{label(e), masked(e.Argv, secrets), masked(argv, secrets)})
	}
}

func (d *draft) leave(e config.Entry, reason string) {
	d.Notes = append(d.Notes, Note{label(e), "left alone: " + reason})
}

func label(e config.Entry) string {
	if e.Scope == config.Local {
		return e.Name + " (in " + config.Abbreviate(e.Project) + ")"
	}
	return e.Name
}
