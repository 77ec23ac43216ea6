package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// StartsPreheat reports whether the entry's command comes to a shim or a gateway, so that it needs no other.
func (e Entry) StartsPreheat() bool {
	if e.Shim != nil {
		return true
	}
	spec, _ := e.Server() // a variable that is not set still leaves the rest of the command
	return StartsPreheat(spec)
}

// StartsPreheat reports whether a server's command runs a shim or a gateway, by itself or from a shell script.
func StartsPreheat(s server.Spec) bool {
	if len(s.Command) == 0 {
		return false
	}
	_, isLauncher := ReadLauncher(s.Command[0])
	if isLauncher || runsFront(s.Command...) {
		return true
	}
	for line := range strings.Lines(scriptOf(s)) {
		command, _, _ := strings.Cut(" "+strings.TrimSpace(line), " #")
		if strings.Contains(command, "preheat") && runsFront(command) {
			return true
		}
	}
	return false
}

func runsFront(words ...string) bool { return Runs(words, "run") || IsGateway(words) }

// scriptOf returns the text of the script that a server's command runs, with its continued lines joined, or "".
func scriptOf(s server.Spec) string {
	argv, err := proc.Resolve(s)
	if err != nil {
		return ""
	}
	path := argv[0]
	throughShell := slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(path))
	if throughShell {
		index := slices.IndexFunc(argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
		path = absolute(argv[index+1], s.Dir) // with only flags this is the shell, which is too large to be a script
	}
	if !isScript(path) {
		return ""
	}
	content, _ := readAtMost(path, maxLauncherHead) // one that cannot be read cannot be run either
	if !throughShell && !strings.HasPrefix(string(content), "#!") {
		return ""
	}
	return strings.ReplaceAll(string(content), "\\\n", " ")
}
