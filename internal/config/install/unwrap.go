package install

import (
	"slices"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
)

// Uninstall plans to give the files' wrapped entries their own commands back. It takes out Claude Code's
// hook if hook is set or a file is that client's, unless the user's own entries still rely on it.
func (s Setup) Uninstall(files []*config.File, hook bool) []*Rewrite {
	var rewrites []*Rewrite
	for _, file := range files {
		rewrites = append(rewrites, s.plan(file, unwrapAll))
	}
	if hook || slices.ContainsFunc(files, readByClaude) && !userNeedsHook(files) {
		rewrites = append(rewrites, s.planHook(removeHook))
	}
	return rewrites
}

func userNeedsHook(unwrapped []*config.File) bool {
	claude, _ := config.ByID(config.ClaudeCode)
	return !slices.ContainsFunc(unwrapped, func(f *config.File) bool { return f.Client == claude && f.Scope == config.User }) &&
		slices.ContainsFunc(config.Find(claude, false), func(f *config.File) bool {
			return slices.ContainsFunc(f.Entries, func(e config.Entry) bool { return e.Shim != nil })
		})
}

func unwrapAll(d *draft) {
	for _, e := range d.file.Entries {
		switch {
		case e.Shim == nil && !config.Runs(e.Argv, "run") && !config.IsGateway(e.Argv):
		case e.Err != nil:
			d.leave(e, fault(e))
		case e.Shim == nil || e.Shim.URL != "":
			d.leave(e, "it uses preheat in a way that install did not write; edit it by hand")
		case !editable(e):
			d.leave(e, notEditable)
		default:
			d.unwrap(e)
		}
	}
}

func (d *draft) unwrap(e config.Entry) {
	doc, was, count := d.doc, d.record.take(e), len(e.Argv)-len(e.Shim.Command)
	if e.Command.Kind() == document.List {
		d.setArgv(e, e.Shim.Command, doc.SetHead(e.Command, count))
		return
	}
	command := doc.Literal(e.Args.Items()[count-1])
	if was.Command == e.Shim.Command[0] {
		command = was.Source
	}
	var args document.Edit
	switch {
	case len(e.Shim.Command) > 1:
	case was.NoArgs:
		args = doc.Remove(e.Launch, e.Args)
	case was.Null != nil:
		args = doc.Replace(e.Args, *was.Null)
	}
	if args == nil {
		args = doc.SetHead(e.Args, count)
	}
	d.setArgv(e, e.Shim.Command, append(doc.Replace(e.Command, command), args...))
}
