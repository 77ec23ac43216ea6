package install

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A hookEvent is an occasion on which Claude Code is to run preheat.
type hookEvent struct {
	name string
	args []string
}

var hookEvents = []hookEvent{
	{"SessionStart", []string{"hook", "claude"}},
	{"UserPromptSubmit", []string{"hook", "claude", "--prompt"}},
}

func (e hookEvent) place() place { return place{"hooks", e.name} }

func (e hookEvent) label() string { return e.name + " hook" }

// hookProgram starts each hook's command line. Settings travel to containers and other machines,
// so it names no path of this one, and does nothing where preheat is missing.
const (
	binaryInHome = `"$HOME/` + folderInHome + `/bin/preheat"`
	hookProgram  = "test ! -x " + binaryInHome + " || " + binaryInHome
)

// A hook is one in the settings that runs `preheat hook`.
type hook struct {
	node, group *document.Node
	line        string // its command and arguments
}

func findHook(root *document.Node, event hookEvent) (hook, bool) {
	for _, group := range root.Get(event.place()...).Items() {
		for _, node := range group.Get("hooks").Items() {
			line := strings.Join(append([]string{node.Get("command").Text()}, node.Get("args").Texts()...), " ")
			if config.Runs([]string{line}, "hook") {
				return hook{node: node, group: group, line: line}, true
			}
		}
	}
	return hook{}, false
}

// usesShell is false for a hook with a list of arguments, whose command is just a program.
func (h hook) usesShell() bool { return h.node.Get("args") == nil }

// split returns the part of the hook's command that names preheat, and the rest.
// It reports false if the hook runs anything else as well.
func (h hook) split() (program, rest string, alone bool) {
	command := h.node.Get("command").Text()
	if !h.usesShell() {
		return command, "", config.IsPreheat(command)
	}
	rest, guarded := strings.CutPrefix(command, hookProgram)
	program = hookProgram
	isPreheat := guarded
	if !guarded {
		program, rest = firstWord(command)
		words, _ := shellquote.Split(program) // a line that does not split is nobody's
		isPreheat = len(words) == 1 && config.IsPreheat(words[0])
	}
	return program, rest, isPreheat && !strings.ContainsAny(rest, ";&|\n")
}

// firstWord cuts a shell line at the first space that is not quoted.
func firstWord(line string) (word, rest string) {
	for end := range len(line) {
		if line[end] != ' ' {
			continue
		}
		_, err := shellquote.Split(line[:end])
		if err == nil {
			return line[:end], line[end:]
		}
	}
	return line, ""
}

// hookHome returns the flag that names the state folder in a hook's shell line, or "" if it needs or can have none.
func (s Setup) hookHome(settingsTravel bool) string {
	user, _ := os.UserHomeDir() // Install has made sure of it
	inHome, isInHome := strings.CutPrefix(s.homeFlag(), user+string(filepath.Separator))
	switch {
	case isInHome:
		return ` --home "$HOME"/` + text.ShellLine(inHome)
	case s.homeFlag() == "" || settingsTravel:
		return ""
	}
	return " --home " + text.ShellLine(s.homeFlag())
}

func (s Setup) addHook(d *settingsDraft, event hookEvent) {
	travels := whyPathTravels(d.Path) != ""
	program := FindFolder().shim() // for a hook that is started with no shell
	if travels {
		program = "preheat"
	}
	existing, found := findHook(d.doc.Root, event)
	if found {
		mendHook(d, event, existing, program)
		return
	}

	line := hookProgram + " " + text.ShellLine(event.args...) + s.hookHome(travels)
	launch := `"command": ` + document.Quote(line)
	if !script.Supported { // the shell there may be Git Bash or PowerShell
		args := event.args
		if s.homeFlag() != "" && !travels {
			args = append([]string{"--home", s.homeFlag()}, args...)
		}
		line = program + " " + strings.Join(args, " ")
		launch = `"command": ` + document.Quote(program) + ",\n\"args\": " + document.ListOf(quoted(args)...)
	}
	d.add(event.place(), "", nest("{}", `"hooks": `+nest("[]", nest("{}", "\"type\": \"command\",\n"+launch))))
	d.Changes = append(d.Changes, Change{Name: event.label(), After: line})
}

// mendHook points a hook at this preheat, and keeps the flags that the user gave it.
func mendHook(d *settingsDraft, event hookEvent, h hook, withoutShell string) {
	program, rest, alone := h.split()
	want := withoutShell
	if h.usesShell() && script.Supported {
		want = hookProgram
	} else if h.usesShell() {
		want = text.ShellLine(filepath.ToSlash(withoutShell))
	}
	if !alone || program == want {
		d.note(event.label(), "already there")
		return
	}
	d.apply(d.doc.Replace(h.node.Get("command"), document.Quote(want+rest)))
	d.Changes = append(d.Changes, Change{Name: event.label(), Before: h.line, After: strings.Replace(h.line, program, want, 1)})
}

// removeHooks takes out preheat's hooks for an event, each with its group if that holds no other.
func removeHooks(d *settingsDraft, event hookEvent) {
	for d.err == nil {
		h, found := findHook(d.doc.Root, event)
		if !found {
			return
		}
		_, _, alone := h.split()
		switch {
		case !alone:
			d.note(event.label(), "left alone: it runs more than preheat; edit it by hand")
			return
		case h.group.Get("hooks").Len() > 1:
			d.apply(d.doc.Remove(h.group.Get("hooks"), h.node))
		default:
			d.remove(event.place(), h.group)
		}
		d.Changes = append(d.Changes, Change{Name: event.label(), Before: h.line})
	}
}
