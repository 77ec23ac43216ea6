package hook

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
	"github.com/preheat-mcp/preheat/internal/server"
)

// firstMessageWait is how long a command that no config has may go without input before it counts as no server.
// A client writes to a server, as to a hook, as soon as it has started it.
const firstMessageWait = 2 * time.Second

// A Launch is a server that Claude Code is starting through its shell prefix.
type Launch struct {
	// Spec has the server's name and options. Its Command is what Claude Code would have run without preheat's prefix.
	Spec server.Spec
	// Fronted is set if that command starts preheat by itself.
	Fronted bool
	// Restored holds the variables of its entry that the prefix has altered, with the values that they should have.
	Restored map[string]string
}

// Recognize returns the server that a command line from Claude Code starts. It takes a line for a server only if
// the session's config has that command, or if an MCP message is waiting on stdin, which it leaves unread.
// Given holds the options that the user chose for all servers behind the prefix.
func Recognize(line string, given server.Options) (_ Launch, isServer bool) {
	words, err := shellquote.Split(line)
	if err != nil || len(words) == 0 {
		return Launch{}, false
	}
	entry, configured := config.Match(claude(), os.Getenv("CLAUDE_PROJECT_DIR"), argumentsOf(os.Getppid()), words)
	if !configured && !isMessage(peek(os.Stdin, firstMessageWait)) {
		return Launch{}, false
	}
	spec := server.Spec{Command: words, Wrapping: server.Wrapping{Client: config.ClaudeCode}}
	spec.Name = cmp.Or(entry.Name, spec.DefaultName())
	spec.Options = spec.Wrapping.Choose(given, install.Chosen(startLimit()))

	// The user's own prefix may be a sandbox or a container, so the server stays inside it.
	next := os.Getenv(script.NextVariable)
	if next != "" {
		spec.Command = []string{next, line}
	}
	return Launch{Spec: spec, Fronted: config.StartsPreheat(server.Spec{Command: words, Env: os.Environ()}), Restored: alteredValues(entry)}, true
}

func alteredValues(entry config.Entry) map[string]string {
	names := install.AlteredVariables(entry)
	if len(names) == 0 {
		return nil
	}
	spec, _ := entry.Server() // it has matched, so it has a meaning
	values := map[string]string{}
	for _, variable := range spec.Env {
		name, value, _ := strings.Cut(variable, "=")
		if slices.Contains(names, name) {
			values[name] = value
		}
	}
	return values
}

// isMessage reports whether input starts with a JSON-RPC message. A hook's input is JSON too, but has no such member.
func isMessage(input []byte) bool {
	var message struct {
		Version string `json:"jsonrpc"`
	}
	first, _, _ := strings.Cut(string(input), "\n")
	return json.Unmarshal([]byte(first), &message) == nil && message.Version == "2.0"
}

// startLimit returns how long Claude Code waits for a start. It passes the variables of its settings on to servers.
func startLimit() time.Duration {
	limit := claude().Start
	millis, _ := strconv.ParseUint(os.Getenv(limit.Variable), 10, 32)
	return cmp.Or(time.Duration(millis)*time.Millisecond, limit.Default)
}
