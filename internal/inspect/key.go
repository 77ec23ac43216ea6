package inspect

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
)

// A Launcher is a program that fetches a package and then runs the server in it.
type Launcher struct {
	Name    string // "npx", "bunx" or "uvx"; empty if the command is no launcher
	Package string // empty if the entry names none
}

// Flags of the launchers that take a value: those that say what to run, and the others.
const (
	packageFlags = " --package --from -c --call "
	valueFlags   = " --registry --cache --userconfig --prefix --loglevel --node-options -w --workspace" +
		" --python --with --with-editable --with-requirements --index --index-url --default-index --extra-index-url" +
		" -i -f --find-links --cache-dir --directory --project --config-file --env-file --constraints --overrides "
)

// LauncherOf returns the launcher that a command begins with, also behind `cmd /c`.
func LauncherOf(command []string) Launcher {
	if len(command) > 2 && program(command[0]) == "cmd" && strings.EqualFold(command[1], "/c") {
		command = command[2:]
	}
	if len(command) == 0 {
		return Launcher{}
	}
	if words := strings.Fields(command[0]); len(words) > 1 && isLauncher(words[0]) { // the whole line in one string
		command = slices.Concat(words, command[1:])
	}
	if !isLauncher(command[0]) {
		return Launcher{}
	}
	l := Launcher{Name: program(command[0])}
	for args := command[1:]; len(args) > 0 && l.Package == ""; args = args[1:] {
		flag, value, joined := strings.Cut(args[0], "=")
		if !strings.HasPrefix(flag, "-") {
			l.Package = args[0]
			break
		}
		// -p is the package for npx, and the Python version for uvx.
		names := strings.Contains(packageFlags, " "+flag+" ") || flag == "-p" && l.Name != "uvx"
		if takesValue := names || flag == "-p" || strings.Contains(valueFlags, " "+flag+" "); takesValue && !joined && len(args) > 1 {
			value, args = args[1], args[1:]
		}
		if names {
			l.Package = value
		}
	}
	return l
}

// Empty reports whether the launcher is given nothing to run. Such a command is not to be tried:
// npx would open a shell and read the messages as commands.
func (l Launcher) Empty() bool { return l.Name != "" && l.Package == "" }

func isLauncher(word string) bool {
	return slices.Contains([]string{"npx", "bunx", "uvx"}, program(word))
}

// program names a command's file as on any system, since configs travel between them.
func program(command string) string {
	name := strings.ToLower(path.Base(strings.ReplaceAll(command, `\`, "/")))
	return strings.TrimSuffix(strings.TrimSuffix(name, ".cmd"), ".exe")
}

// Key returns a key that servers share if a trial of one speaks for the other.
func Key(s server.Spec) string {
	return server.Digest(append([]string{s.URL, fmt.Sprint(s.Headers, s.SSE), s.Home, s.Dir, server.Fingerprint(s.Env)}, s.Command...)...)
}

// Lane returns a key that servers share if they must not start at the same time. Two launchers
// that fetch one package at once can leave its cache half written, whatever the other arguments.
func Lane(s server.Spec) string {
	if l := LauncherOf(s.Command); l.Package != "" {
		return server.Digest(l.Name, l.Package)
	}
	if s.URL != "" {
		return s.ID()
	}
	return server.Digest(s.Command...)
}
