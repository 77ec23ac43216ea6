package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
)

// A Shim is the `preheat run` that an entry is wrapped in.
type Shim struct {
	Binary      string // as written: a path, or a name to find on PATH
	Launcher    string // the script that holds the binary and its flags, if the entry itself does not
	server.Spec        // what its flags and its command say, as written
}

// ParseShim reads a wrapped command line. It returns nil for one that is neither `preheat run` nor a launcher's.
func ParseShim(argv []string) (*Shim, error) {
	var launcher string
	if len(argv) > 0 {
		head, isLauncher := ReadLauncher(argv[0])
		if isLauncher {
			launcher = argv[0]
			argv = slices.Concat(head, argv[1:])
		}
	}
	command, args := Subcommand(argv)
	if command != "run" {
		return nil, nil //nolint:nilnil // not being wrapped is no error
	}
	spec, err := server.ParseRun(args)
	if err != nil {
		return nil, fmt.Errorf("preheat run: %w", err)
	}
	return &Shim{Binary: argv[0], Launcher: launcher, Spec: spec}, nil
}

// Subcommand returns the preheat command that argv runs and all its other arguments, or "" for another program.
func Subcommand(argv []string) (command string, args []string) {
	if len(argv) == 0 || !IsPreheat(argv[0]) {
		return "", nil
	}
	for i := 1; i < len(argv); i++ {
		if argv[i] == "--home" {
			i++
		} else if !strings.HasPrefix(argv[i], "-") {
			return argv[i], slices.Concat(argv[1:i], argv[i+1:])
		}
	}
	return "", nil
}

// IsPreheat reports whether a path names preheat, as it is installed, downloaded or published.
// A version or a platform may follow the name; any other word makes it another program.
func IsPreheat(path string) bool {
	name := strings.ToLower(path[strings.LastIndexAny(path, `/\`)+1:])
	name, _, _ = strings.Cut(name, "@")
	words := strings.FieldsFunc(name, func(r rune) bool { return r == '.' || r == '-' || r == '_' })
	if len(words) == 0 || words[0] != "preheat" {
		return false
	}
	for _, word := range words[1:] {
		isVersion := strings.Trim(word, "v0123456789") == ""
		if !isVersion && !slices.Contains([]string{"mcp", "exe", "cmd", "linux", "darwin", "windows", "amd64", "arm64"}, word) {
			return false
		}
	}
	return true
}

// Runs reports whether a command line runs the given preheat command, also by way of a launcher or a shell.
func Runs(argv []string, command string) bool {
	line := strings.ReplaceAll(strings.Join(argv, " "), `"`, "")
	words := strings.Fields(strings.ReplaceAll(line, "'", ""))
	for i := range words {
		found, _ := Subcommand(words[i:])
		if found == command {
			return true
		}
	}
	return false
}

// IsGateway reports whether a command line runs `preheat serve`.
func IsGateway(argv []string) bool { return Runs(argv, "serve") }
