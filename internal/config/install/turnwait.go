package install

import (
	"bytes"
	"path/filepath"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
)

// LongestTurnWait bounds the wait, since a server that hangs costs every session all of it.
const LongestTurnWait = 15 * time.Second

// setTurnWait makes a client's first turn wait for the servers that preheat cannot stand in front of,
// if the client has a key for that. A value that the user set stays.
func (s Setup) setTurnWait(d *draft) {
	key := d.file.Client.TurnWait.Key
	if key == "" || d.file.Scope != config.User || !utf8.Valid(d.before) {
		return
	}
	present := d.doc.Root.Get(key)
	if present != nil && present.Text() != d.record.TurnWait {
		d.record.TurnWait = ""
		return
	}
	d.untimed = s.untimed(d.file)
	wait := min(server.Ceiling(s.slowestUnfronted(d)), LongestTurnWait)
	value := inUnits(wait, time.Millisecond)
	d.record.TurnWait = value
	if present.Text() == value {
		return
	}
	change := Change{Name: "the first turn's wait for project, plugin and remote servers", After: key + " = " + value}
	if present != nil {
		change.Before = key + " = " + present.Text()
		d.edit = append(d.edit, d.doc.Replace(present, value)...)
	} else {
		d.last = func(doc *document.Document) (*document.Document, error) {
			return withFirstLine(doc, change.After+" # set by preheat install")
		}
	}
	d.Changes = append(d.Changes, change)
}

// untimed returns the plugins' and the user's remote servers of which no start is on record.
// A project's servers are not among them, since install starts those only if their file is named.
func (s Setup) untimed(file *config.File) []Start {
	if s.Named {
		return nil
	}
	var starts []Start
	for _, e := range config.Effective(config.Entries(append(config.Plugins(file.Client), file))) {
		spec, err := e.Server()
		awaited := e.Scope == config.Plugin || e.Transport != config.Stdio
		if err == nil && awaited && e.Confined() == "" && !e.StartsPreheat() && len(journal.Starts(s.Home, spec.ID())) == 0 {
			starts = append(starts, Start{Entry: e})
		}
	}
	return starts
}

// FitWaits follows a plan that was carried out, and whose timings have been taken. It plans to change
// nothing but the length of the waits that those were taken for.
func (s Setup) FitWaits(plan Plan) Plan {
	var fitted Plan
	for _, r := range plan.Rewrites {
		if r.Err == nil && len(r.untimed) > 0 {
			file, _ := config.Read(r.Path, r.untimed[0].Entry.Client) // the file carries its error into the plan
			fitted.Rewrites = append(fitted.Rewrites, s.planFile(file, s.setTurnWait))
		}
	}
	return fitted
}

// slowestUnfronted returns the longest start on record of a server that the client starts by itself,
// in the working folder or in another project that it knows.
func (s Setup) slowestUnfronted(d *draft) time.Duration {
	var slowest time.Duration
	projects := []string{workingFolder()}
	for _, path := range d.file.Client.KnownProjectFiles() {
		projects = append(projects, filepath.Dir(path))
	}
	for _, project := range projects {
		for _, e := range config.Session(d.file.Client, project, nil) {
			isWrapped := func(start Start) bool { return start.Entry.Name == e.Name && slices.Equal(start.Entry.Argv, e.Argv) }
			spec, err := e.Server()
			if err != nil || e.Shim != nil || slices.ContainsFunc(d.wrapped, isWrapped) {
				continue
			}
			slowest = slices.Max(append(journal.Starts(s.Home, spec.ID()), slowest))
		}
	}
	return slowest
}

// removeTurnWait takes the key out again, unless the user has changed its value.
func removeTurnWait(d *draft) {
	key := d.file.Client.TurnWait.Key
	if d.record.TurnWait == "" || d.doc.Root.Get(key).Text() != d.record.TurnWait {
		return
	}
	d.Changes = append(d.Changes, Change{Name: "the first turn's wait", Before: key + " = " + d.record.TurnWait})
	d.record.TurnWait = ""
	d.last = func(doc *document.Document) (*document.Document, error) {
		return withoutLine(doc, doc.Line(doc.Root.Get(key)))
	}
}

const byteOrderMark = "\ufeff"

// splitLines returns a UTF-8 file's byte order mark, if it has one, and then its lines.
func splitLines(content []byte) [][]byte {
	text := bytes.TrimPrefix(content, []byte(byteOrderMark))
	mark := content[:len(content)-len(text)]
	return slices.AppendSeq([][]byte{mark}, bytes.Lines(text))
}

// withFirstLine adds a line above all of a TOML file's tables. Only a schema directive has to stay before it.
func withFirstLine(doc *document.Document, line string) (*document.Document, error) {
	ending := "\n"
	if bytes.Contains(doc.Bytes(), []byte("\r\n")) {
		ending = "\r\n"
	}
	lines := splitLines(doc.Bytes())
	at := 1
	if len(lines) > 2 && bytes.HasPrefix(lines[1], []byte("#:schema")) {
		at = 2
	}
	return document.Parse(bytes.Join(slices.Insert(lines, at, []byte(line+ending)), nil), doc.Syntax)
}

// withoutLine removes a line, counted from 1.
func withoutLine(doc *document.Document, number int) (*document.Document, error) {
	return document.Parse(bytes.Join(slices.Delete(splitLines(doc.Bytes()), number, number+1), nil), doc.Syntax)
}
