package install

import (
	"path/filepath"
	"slices"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// An entry is wrapped in one of two ways. As a rule its command becomes preheat, and its old command moves
// into the arguments, after preheat's own. For a client that merges entries key by key, the command
// becomes a launcher script and the arguments stay, since another file may replace either alone.

// setShim makes an entry run through shim, whether or not it is wrapped already.
func (d *draft) setShim(e config.Entry, shim config.Shim) {
	switch {
	case shim.Launcher != "":
		d.setLauncher(e, shim)
	case e.Shim == nil:
		d.wrap(e, shim)
	default:
		d.rewrap(e, shim)
	}
}

// headLength returns how many words at the start of an entry's command line are preheat's.
// A launcher only takes the place of the first word, so it counts for none.
func headLength(e config.Entry) int {
	if e.Shim == nil || e.Shim.Launcher != "" {
		return 0
	}
	return len(e.Argv) - len(e.Shim.Command)
}

// editable reports whether the words that wrapping or unwrapping moves can be changed in place.
func editable(e config.Entry) bool {
	return e.Command.HeadEditable(headLength(e)) && e.Args.HeadEditable(headLength(e))
}

// runFlags returns the flags of `preheat run` that install may write.
func runFlags(shim server.Spec) []string {
	flags := []string{"--name", shim.Name}
	if shim.Home != "" {
		flags = append(flags, "--home", shim.Home)
	}
	return slices.Concat(flags, shim.Args(), shim.Wrapping.Args())
}

// head returns the words that come before the server's command.
func head(shim config.Shim) []string {
	words := append([]string{shim.Binary, "run"}, runFlags(shim.Spec)...)
	if shim.URL == "" {
		return append(words, "--")
	}
	words = append(words, "--url", shim.URL)
	for _, header := range shim.Headers {
		words = append(words, "--header", header.Name+": "+header.Value)
	}
	return words
}

func quoted(words []string) []string {
	literals := make([]string, len(words))
	for i, word := range words {
		literals[i] = document.Quote(word)
	}
	return literals
}

func (d *draft) wrap(e config.Entry, shim config.Shim) {
	doc := d.doc
	words := head(shim)
	argv := slices.Concat(words, e.Argv)
	if e.Command.Kind() == document.List {
		d.setArgv(e, argv, &shim, doc.SetHead(e.Command, 0, quoted(words)...))
		return
	}
	// The command moves as it is written, so that it can move back.
	var was original
	args := append(quoted(words[1:]), doc.Literal(e.Command))
	if doc.Source(e.Command) != doc.Literal(e.Command) {
		was = original{Command: e.Argv[0], Source: doc.Source(e.Command)}
	}
	edit := doc.Replace(e.Command, document.Quote(shim.Binary))
	switch {
	case e.Args == nil:
		was.NoArgs = true
		edit = append(edit, doc.InsertAfter(e.Command, "args", document.ListOf(args...))...)
	case e.Args.Kind() == document.Null:
		was.Null = new(doc.Source(e.Args))
		edit = append(edit, doc.Replace(e.Args, document.ListOf(args...))...)
	default:
		edit = append(edit, doc.SetHead(e.Args, 0, args...)...)
	}
	d.record.keep(e, was)
	d.setArgv(e, argv, &shim, edit)
}

// rewrap gives a wrapped entry another binary or other flags. What is already right stays as written.
func (d *draft) rewrap(e config.Entry, shim config.Shim) {
	words := head(shim)
	count := headLength(e)
	// Without preheat, the script finds the server's command by the "--" before it.
	delimited := shim.URL != "" || e.Argv[count-1] == "--"
	if delimited && slices.Equal(words[1:], head(*e.Shim)[1:]) {
		words = words[:1]
		count = 1
	}
	literals := quoted(words)
	var edit document.Edit
	switch {
	case e.Command.Kind() == document.List:
		edit = d.doc.SetHead(e.Command, count, literals...)
	case count == 1:
		edit = d.doc.Replace(e.Command, literals[0])
	default:
		edit = append(d.doc.Replace(e.Command, literals[0]), d.doc.SetHead(e.Args, count-1, literals[1:]...)...)
	}
	d.setArgv(e, slices.Concat(words, e.Argv[count:]), &shim, edit)
}

// setLauncher makes an entry's command a launcher. Its name follows from its content, so a client that is
// still running keeps the launcher that it knows, and entries of one name in several files do not collide.
func (d *draft) setLauncher(e config.Entry, shim config.Shim) {
	program := shim.Command[0]
	words := append(head(shim), program)
	const longestName = 40
	name := text.Identifier(shim.Name)
	name = name[:min(len(name), longestName)] + "-" + server.Digest(words...)[:8]
	shim.Launcher = filepath.Join(FindFolder().launchers(), name)
	d.launchers[shim.Launcher] = script.Launcher(words)

	source, edit := d.strip(e)
	d.record.keep(e, original{Command: program, Source: source})
	edit = append(edit, d.doc.Replace(e.Command, document.Quote(shim.Launcher))...)
	d.setArgv(e, append([]string{shim.Launcher}, shim.Command[1:]...), &shim, edit)
}

// unwrap gives an entry its own command back.
func (d *draft) unwrap(e config.Entry) {
	if e.Command.Kind() == document.List {
		d.record.take(e)
		d.setArgv(e, e.Shim.Command, nil, d.doc.SetHead(e.Command, headLength(e)))
		return
	}
	source, edit := d.strip(e)
	d.setArgv(e, e.Shim.Command, nil, append(edit, d.doc.Replace(e.Command, source)...))
}

// strip returns how the server's own program was spelled, and the edit that leaves only the server's own arguments.
func (d *draft) strip(e config.Entry) (source string, args document.Edit) {
	doc := d.doc
	was := d.record.take(e)
	count := headLength(e)
	switch {
	case e.Shim == nil:
		source = doc.Source(e.Command)
	case was.Command == e.Shim.Command[0]:
		source = was.Source
	case count == 0:
		source = document.Quote(e.Shim.Command[0])
	default:
		source = doc.Literal(e.Args.Items()[count-1])
	}
	if count == 0 {
		return source, nil
	}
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
	return source, args
}
