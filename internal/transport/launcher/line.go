package launcher

import (
	"path"
	"runtime"
	"slices"
	"strings"
)

// A Line is a command that begins with a launcher: a program that fetches a package and then runs
// the server in it.
type Line struct {
	Name    string // "npx", "npm", "bunx" or "uvx"; empty if the command is no launcher
	Package string // as written, with its version; empty if the line names none

	launcher string            // the word that names the launcher
	bin      string            // the program to run, if the package was named by a flag
	args     []string          // for the server
	flags    map[string]string // npm's settings, by their long names

	// understood says that each word is known to mean what npm takes it to mean. Without it,
	// Package is a good guess and the fields below it are of no use.
	understood bool
}

// Empty reports whether the launcher is given nothing to run. Such a command is not to be tried:
// npx would open a shell and read the messages as commands.
func (l Line) Empty() bool { return l.Name != "" && l.Package == "" }

// switches are the flags of npm that take no value, with the setting and the value that each stands for.
func switches(flag string) (setting, value string) {
	switch flag {
	case "-y":
		return "yes", "true"
	case "--no-install":
		return "yes", "false"
	case "-q", "--quiet":
		return "loglevel", "warn"
	case "-s", "--silent":
		return "loglevel", "silent"
	case "--yes", "--offline", "--prefer-offline", "--prefer-online", "--ignore-scripts", "--legacy-peer-deps":
		return flag[2:], "true"
	case "--no-audit", "--no-fund", "--no-progress", "--no-update-notifier":
		return flag[5:], "false"
	}
	return "", ""
}

// The flags that take a value, by what becomes of it.
var (
	// packageFlags say what to run.
	packageFlags = []string{"--package", "--from", "-c", "--call"}
	// settingFlags set the npm setting of their name.
	settingFlags = []string{"--registry", "--cache", "--userconfig", "--loglevel", "--node-options"}
	// otherFlags are known only so that their value is not taken for the package.
	otherFlags = []string{
		"--prefix", "-w", "--workspace", "-p", "--python", "--with", "--with-editable", "--with-requirements",
		"--index", "--index-url", "--default-index", "--extra-index-url", "-i", "-f", "--find-links", "--cache-dir",
		"--directory", "--project", "--config-file", "--env-file", "--constraints", "--overrides",
	}
)

// Read returns the launcher line that a command is, also behind `cmd /c`, or the zero Line.
func Read(command []string) Line { return read(command, runtime.GOOS == "windows") }

func read(command []string, windows bool) Line {
	plain := true
	if len(command) > 2 && programName(command[0]) == "cmd" && strings.EqualFold(command[1], "/c") {
		command = command[2:]
		// cmd.exe gives these characters a meaning. On another system it runs another machine's npx.
		plain = windows && !strings.ContainsAny(strings.Join(command, ""), `%!&|<>^"`)
	}
	if len(command) == 0 {
		return Line{}
	}
	if words := strings.Fields(command[0]); len(words) > 1 && launcherName(slices.Concat(words, command[1:])) != "" {
		plain = plain && !strings.ContainsAny(command[0], `"'~`)
		command = slices.Concat(words, command[1:]) // the whole line was in one string
	}
	name := launcherName(command)
	if name == "" {
		return Line{}
	}
	l := Line{Name: name, launcher: command[0], flags: map[string]string{}}
	l.understood = plain && (name == "npx" || name == "npm")
	if name == "npm" {
		l.readWords(command[2:])
	} else {
		l.readWords(command[1:])
	}
	return l
}

// launcherName returns the launcher that a command begins with, or "".
func launcherName(command []string) string {
	switch name := programName(command[0]); name {
	case "npx", "bunx", "uvx":
		return name
	case "npm":
		if len(command) > 1 && (command[1] == "exec" || command[1] == "x") {
			return name
		}
	}
	return ""
}

// programName names a command's file as on any system, since configs travel between them.
func programName(command string) string {
	name := strings.ToLower(path.Base(strings.ReplaceAll(command, `\`, "/")))
	return strings.TrimSuffix(strings.TrimSuffix(name, ".cmd"), ".exe")
}

// readWords reads what follows the launcher's name. The flags of `npm exec` go on up to a "--",
// and those of the others end at the first word that is no flag.
func (l *Line) readWords(words []string) {
	var operands []string
	for len(words) > 0 {
		word := words[0]
		switch {
		case word == "--":
			operands = append(operands, words[1:]...)
			words = nil
		case strings.HasPrefix(word, "-"):
			words = l.readFlag(word, words[1:])
		case l.Name == "npm":
			operands = append(operands, word)
			words = words[1:]
		default:
			operands = words
			words = nil
		}
	}
	if len(operands) == 0 {
		l.understood = false
		return
	}
	if l.Package == "" {
		l.Package = operands[0]
	} else {
		l.bin = operands[0]
	}
	l.args = operands[1:]
}

// readFlag takes in one flag with its value, and returns the words that remain.
func (l *Line) readFlag(word string, rest []string) []string {
	flag, value, joined := strings.Cut(word, "=")
	if flag == "-p" && l.Name != "uvx" && l.Name != "npm" { // for those two it means something else
		flag = "--package"
	}
	if setting, on := switches(flag); setting != "" {
		l.flags[setting] = on
		// npm exec takes a "true" or "false" that follows a switch for its value.
		hasValue := joined || len(rest) > 0 && (rest[0] == "true" || rest[0] == "false")
		if hasValue || flag == "--no-install" && l.Name == "npm" {
			l.understood = false
		}
		return rest
	}
	takesValue := slices.Contains(slices.Concat(packageFlags, settingFlags, otherFlags), flag)
	if takesValue && !joined && len(rest) > 0 {
		value = rest[0]
		rest = rest[1:]
	}
	if value == "" || !joined && strings.HasPrefix(value, "-") {
		l.understood = false
	}
	switch {
	case slices.Contains(settingFlags, flag):
		l.flags[flag[2:]] = value
	case slices.Contains(packageFlags, flag) && l.Package == "":
		l.Package = value
		l.flags["package"] = value
		l.understood = l.understood && flag == "--package"
	default:
		l.understood = false
	}
	return rest
}
