// Package install puts preheat in front of the servers of the user's clients, and takes it out again.
//
// [Setup.Install] and [Setup.Uninstall] each make a [Plan], with a [Rewrite] per file, to be shown and then
// carried out. A file holds its old content or its new at every moment, and uninstalling gives back the
// original bytes, along with whatever else has changed since.
//
// Entries never name preheat's binary. They name a script in the [Folder], which runs the server
// by itself once the binary is gone.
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

// A Setup is what all changes of one run share.
type Setup struct {
	Home state.Dir

	Named bool           // the user named the files one by one
	Only  *config.Client // the one client that the user asked for, or nil

	// The rest matters only to Install.
	Binary  Binary
	Options server.Options // what the user gave, for every server
	NoShell bool           // no shell's start-up file may change

	system string // see [config.PolicyOf]
}

// A Plan is all that one command will do.
type Plan struct {
	Scripts  *Scripts // nil if the [Folder] needs no change
	Rewrites []*Rewrite
	Starts   []Start
	// Timings are the servers that a client's first turn is to wait for, and whose start has not been timed.
	// Once they have been started, [Setup.FitWaits] gives that wait its length.
	Timings []Start
}

// Changing returns the rewrites that change their file.
func (p Plan) Changing() []*Rewrite {
	return slices.DeleteFunc(slices.Clone(p.Rewrites), func(r *Rewrite) bool { return len(r.Changes) == 0 })
}

// Failed reports whether a file could not be read or written.
func (p Plan) Failed() bool {
	return slices.ContainsFunc(p.Rewrites, func(r *Rewrite) bool { return r.Err != nil })
}

// SaveRecords stores what the plan has learned about the files that need no change. Writing a file stores its record.
func (p Plan) SaveRecords(home state.Dir) {
	for _, r := range p.Rewrites {
		if r.Err == nil && len(r.Changes) == 0 && r.record.Version != 0 {
			_ = r.record.save(home, r.Path) // the record that is there fits the unchanged file too
		}
	}
}

// A Rewrite is the planned change of one file. Its changes and notes are ready to show. They hold only
// what preheat adds or removes, since any other argument of a server may be a password.
type Rewrite struct {
	Path    string
	Title   string // whose file it is
	Shared  bool   // other people may use this file too
	Changes []Change
	Notes   []Note
	Err     error // why the file cannot be changed

	// Unfinished is set if an uninstall has to leave something of preheat in the file.
	Unfinished bool
	// NewTerminal is set if the change reaches only the terminals that are opened after it.
	NewTerminal bool
	// Released holds the servers whose entries change, so that the keeper should let go of them.
	Released []server.Spec

	before     []byte // nil if there is no file
	after      []byte
	deletes    bool // the file was made by install, and nothing is left in it
	record     record
	wrapped    []Start           // the entries that run through preheat once the file is written
	untimed    []Start           // see [Plan.Timings]
	commands   [][]string        // what each changed entry comes out with
	launchers  map[string][]byte // the scripts that the new content names, by path
	dropFolder bool              // the file was made with its folder, which goes with it if nothing else is there
	needs      *Rewrite          // one that must have been written first, or nil
	again      func() *Rewrite   // plans anew, from the file as it is then
}

// A Change is one line of a diff.
type Change struct{ Name, Before, After string }

// A Note says why something stays as it is.
type Note struct{ Name, Text string }

func (r *Rewrite) note(name, text string) {
	r.Notes = append(r.Notes, Note{Name: name, Text: text})
}

// refuse calls the whole rewrite off.
func (r *Rewrite) refuse(err error) {
	r.Changes = nil
	r.wrapped = nil
	r.untimed = nil
	r.Err = fmt.Errorf("%s: %w", r.Path, err)
}

// A draft gathers the edits to one config file.
type draft struct {
	*Rewrite
	file *config.File
	doc  *document.Document
	edit document.Edit
	want map[*document.Node][]string // the command line that an entry must come out with

	// last makes a change outside the entries, once their edits are in. It may be nil.
	last func(*document.Document) (*document.Document, error)
}

// planFile lets change edit the entries of a file, and checks the outcome by reading it as a client would.
func (s Setup) planFile(file *config.File, change func(*draft)) *Rewrite {
	r := &Rewrite{Path: file.Path, Title: file.Client.Name, Shared: file.Scope == config.Project, Err: file.Err}
	if r.Err != nil {
		return r
	}
	r.before = file.Document.Bytes()
	r.record = loadRecord(s.Home, file.Path)
	r.launchers = map[string][]byte{}
	r.again = func() *Rewrite { return s.planFile(file.Reread(), change) }
	d := &draft{Rewrite: r, file: file, doc: file.Document, want: map[*document.Node][]string{}}
	wasMade := r.record.made(madeFile)
	change(d)
	err := d.finish()
	r.deletes = wasMade && len(r.after) == 0
	if err != nil {
		r.refuse(fmt.Errorf("cannot be changed safely: %w", err))
	}
	r.checkWritable()
	return r
}

func (d *draft) finish() error {
	doc, err := d.doc.Apply(d.edit)
	if err == nil && d.last != nil {
		doc, err = d.last(doc)
	}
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
		sameState := now.Name == was.Name && now.Disabled == was.Disabled && (now.Err == nil) == (was.Err == nil)
		if !sameState || !slices.Equal(now.Argv, want) {
			return fmt.Errorf("server %q would not read as intended", was.Name)
		}
	}
	return nil
}

// setArgv notes that edit gives an entry a new command line, which runs through next, or direct if that is nil.
func (d *draft) setArgv(e config.Entry, argv []string, next *config.Shim, edit document.Edit) {
	d.want[e.Node] = argv
	if slices.Equal(argv, e.Argv) {
		return
	}
	d.edit = append(d.edit, edit...)
	d.commands = append(d.commands, argv)
	spec, _ := e.Server() // a variable that is not set here still leaves the name and the secrets
	if e.Shim != nil {
		d.Released = append(d.Released, spec)
	}
	d.Changes = append(d.Changes, describe(label(e), e.Shim, next, spec.Secrets()))
}

func (d *draft) leave(e config.Entry, reason string) {
	d.note(label(e), "left alone: "+reason)
}

func label(e config.Entry) string {
	if e.Scope == config.Local {
		return e.Name + " (in " + config.Abbreviate(e.Project) + ")"
	}
	return e.Name
}
