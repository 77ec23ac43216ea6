package install

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// Install plans to wrap the files' stdio entries in `preheat run`, and to add Claude Code's hook if it has any.
func (s Setup) Install(files []*config.File) []*Rewrite {
	var rewrites []*Rewrite
	var hooked bool
	for _, file := range files {
		r := s.plan(file, s.wrapAll)
		rewrites = append(rewrites, r)
		gateway := slices.ContainsFunc(file.Entries, func(e config.Entry) bool { return config.IsGateway(e.Argv) })
		hooked = hooked || (len(r.Wrapped) > 0 || gateway) && readByClaude(file)
	}
	if hooked {
		rewrites = append(rewrites, s.planHook(s.addHook))
	}
	return rewrites
}

func (s Setup) wrapAll(d *draft) {
	policy := config.PolicyOf(d.file, s.system)
	portable := d.file.Scope != config.User && isTracked(d.file.Path)
	d.Shared = d.Shared || portable
	for _, e := range d.file.Entries {
		rule, named := policy.Covers(e)
		if named && e.Shim != nil && editable(e) { // the rule came after the entry was wrapped
			d.unwrap(e)
			d.Notes = append(d.Notes, Note{label(e), "unwrapped: " + rule})
			continue
		}
		reason := cmp.Or(obstacle(e), rule)
		if portable {
			reason = cmp.Or(reason, s.needsPath(e))
		}
		if reason != "" {
			d.leave(e, reason)
			continue
		}
		binary, shim := s.shimFor(e, portable)
		if e.Shim == nil {
			d.wrap(e, binary, shim)
		} else {
			d.rewrap(e, binary, shim)
		}
		if slices.Equal(d.want[e.Node], e.Argv) {
			d.Notes = append(d.Notes, Note{label(e), "already runs through preheat"})
		}
	}
}

// obstacle returns why an entry must stay as it is, or "".
func obstacle(e config.Entry) string {
	switch {
	case e.Err != nil:
		return fault(e)
	case e.Transport != config.Stdio:
		return "it is remote"
	case e.Disabled && e.Shim == nil:
		return "it is disabled"
	case config.IsGateway(e.Argv):
		return "it is preheat's own gateway"
	case e.Shim == nil && config.Runs(e.Argv, "run"):
		return "it already starts preheat, in a way of its own"
	case !editable(e):
		return notEditable
	}
	return e.Confined()
}

// needsPath returns why the bare name, which is all that a tracked file may hold, would not find preheat, or "".
func (s Setup) needsPath(e config.Entry) string {
	const bare = "git tracks this file, so it can only name preheat without a path"
	switch {
	case !s.Binary.OnPath:
		return bare + "; put preheat on your PATH first"
	case e.SetsVariable("PATH") && e.Shim == nil:
		return bare + ", and this entry has a PATH of its own"
	}
	return ""
}

const notEditable = "its command is written with a YAML anchor, a tag or a block of text"

// editable reports whether the words that wrapping or unwrapping moves can be changed in place.
func editable(e config.Entry) bool {
	var moved int
	if e.Shim != nil {
		moved = len(e.Argv) - len(e.Shim.Command)
	}
	return e.Command.HeadEditable(moved) && e.Args.HeadEditable(moved)
}

// fault words a broken entry's error for a place that already names the file and the server.
func fault(e config.Entry) string { return fmt.Sprintf("line %d: %v", e.Line(), e.Cause()) }

// shimFor returns the binary and the flags that an entry is to run with. A portable one names no personal path.
func (s Setup) shimFor(e config.Entry, portable bool) (binary string, shim server.Spec) {
	shim.Name = e.Name
	if e.Shim != nil {
		shim = e.Shim.Spec
	}
	limit := e.StartTimeout()
	if shim.StandIn == 0 || limit > 0 && shim.StandIn >= limit {
		shim.StandIn = standIn(limit)
	}
	shim.Options = s.Options.Over(shim.Options)
	shim.Required = shim.Required || e.Required
	if portable {
		if filepath.IsAbs(shim.Home) { // from before git tracked the file
			shim.Home = ""
		}
		return "preheat", shim
	}
	shim.Home = cmp.Or(s.homeFlag(), shim.Home)
	if e.SetsVariable("HOME") || e.SetsVariable("USERPROFILE") { // the shim would look for its folder there
		shim.Home = cmp.Or(shim.Home, string(s.Home))
	}
	return s.Binary.Path, shim
}

// standIn returns a time just under a client's start timeout, so that preheat answers before the client gives up.
func standIn(limit time.Duration) time.Duration {
	return (limit - min(limit/10, 2*time.Second)).Truncate(time.Millisecond)
}

// homeFlag returns the state folder unless it is the default. It must be spelled out, since clients drop variables.
func (s Setup) homeFlag() string {
	if user, err := os.UserHomeDir(); err == nil && s.Home == state.Dir(filepath.Join(user, ".preheat")) {
		return ""
	}
	return string(s.Home)
}

// runArgs returns the arguments that come between preheat and the server's command.
func runArgs(shim server.Spec) []string {
	args := []string{"run", "--name", shim.Name}
	if shim.Home != "" {
		args = append(args, "--home", shim.Home)
	}
	if shim.URL != "" {
		args = append(args, "--url", shim.URL)
		for _, header := range shim.Headers {
			args = append(args, "--header", header.Name+": "+header.Value)
		}
		return append(args, shim.Args()...)
	}
	return append(append(args, shim.Args()...), "--")
}

func quoted(words []string) []string {
	literals := make([]string, len(words))
	for i, word := range words {
		literals[i] = document.Quote(word)
	}
	return literals
}

func (d *draft) wrap(e config.Entry, binary string, shim server.Spec) {
	doc, head := d.doc, append([]string{binary}, runArgs(shim)...)
	argv := slices.Concat(head, e.Argv)
	if e.Command.Kind() == document.List {
		d.setArgv(e, argv, doc.SetHead(e.Command, 0, quoted(head)...))
		return
	}
	// The command moves as it is written, so that it can move back.
	var was original
	args := append(quoted(head[1:]), doc.Literal(e.Command))
	if source := doc.Source(e.Command); source != doc.Literal(e.Command) {
		was.Command, was.Source = e.Argv[0], source
	}
	edit := doc.Replace(e.Command, document.Quote(binary))
	switch {
	case e.Args == nil:
		was.NoArgs, edit = true, append(edit, doc.InsertAfter(e.Command, "args", document.ListOf(args...))...)
	case e.Args.Kind() == document.Null:
		was.Null, edit = new(doc.Source(e.Args)), append(edit, doc.Replace(e.Args, document.ListOf(args...))...)
	default:
		edit = append(edit, doc.SetHead(e.Args, 0, args...)...)
	}
	d.record.keep(e, was)
	d.setArgv(e, argv, edit)
}

// rewrap gives a wrapped entry another binary or other flags. What is already right stays as written.
func (d *draft) rewrap(e config.Entry, binary string, shim server.Spec) {
	count := len(e.Argv) - len(e.Shim.Command) // the binary and its flags
	head := append([]string{binary}, runArgs(shim)...)
	if slices.Equal(head[1:], runArgs(e.Shim.Spec)) {
		head, count = head[:1], 1
	}
	var edit document.Edit
	literals := quoted(head)
	if e.Command.Kind() != document.List {
		if edit = d.doc.Replace(e.Command, literals[0]); count > 1 {
			edit = append(edit, d.doc.SetHead(e.Args, count-1, literals[1:]...)...)
		}
	} else {
		edit = d.doc.SetHead(e.Command, count, literals...)
	}
	d.setArgv(e, slices.Concat(head, e.Argv[count:]), edit)
}
