package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// A Transport is how a client reaches a server.
type Transport string

// The transports.
const (
	Stdio Transport = "stdio"
	HTTP  Transport = "http"
	SSE   Transport = "sse"
)

// An Entry is one server in a config file, as it is written there. [Entry.Server] gives its meaning.
type Entry struct {
	Name    string
	Client  *Client
	File    *File
	Scope   Scope
	Project string // the folder that a project's or a local entry belongs to

	Transport Transport
	Argv      []string // with `preheat run` and its flags, if it is wrapped
	URL       string
	Shim      *Shim // nil if it is not wrapped

	Disabled   bool
	Required   bool  // the client will not start without it
	AlwaysLoad bool  // Claude Code's key of that name
	Err        error // what is wrong with it, with its file and line

	// The entry, the map that holds its command, and the command and arguments in that map.
	// Command is a list if it holds the arguments too.
	Node, Launch, Command, Args *document.Node
}

// read fills in the entry from its node, and reports whether it has anything to launch or reach.
func (e *Entry) read() bool {
	node := e.Node
	e.Launch = node
	for _, key := range []string{"transport", "command"} { // Cline and old versions of Zed nest it
		if nested := node.Get(key); nested.Kind() == document.Map {
			e.Launch = nested
		}
	}
	e.Command, e.Args = e.Launch.First("command", "cmd", "path"), e.Launch.Get("args")
	e.Disabled = node.Get("disabled").Is(true) || node.Get("enabled").Is(false) && !e.Client.ignoresEnabled
	e.Required = e.Client.ID == codex && node.Get("required").Is(true)
	e.AlwaysLoad = node.Get("alwaysLoad").Is(true)

	var err error
	kind := strings.ToLower(e.Launch.First("type", "transportType").Text())
	local := kind == "stdio" || kind == "local"
	switch url := e.Launch.First("httpUrl", "serverUrl", "url", "uri"); {
	case node.Kind() == document.Null, strings.HasPrefix(e.Name, "//"): // a key that stands in for a comment
		return false
	case node.Kind() != document.Map:
		err = errors.New("it must be an object with a command or a url")
	case url.Text() != "" && (e.Command == nil || e.Client.urlWins || kind != "" && !local):
		e.Transport, e.URL = HTTP, url.Text()
		if kind == "sse" || kind == "" && e.Client.untypedSSE {
			e.Transport = SSE
		}
	case e.Command != nil:
		e.Transport, err = Stdio, e.readArgv()
	case isPassive(node, kind):
		return false
	default:
		err = errors.New("it has no command and no url")
	}
	if err == nil && e.Name == "" {
		err = errors.New("it has no name")
	}
	if err != nil {
		e.Err = e.errorf("%w", err)
	}
	return true
}

// isPassive reports whether an entry with no command and no URL is meant to have none: it is a built-in,
// comes from an extension or a hub, or only adjusts an entry in another file. Any other has a mistake in it.
func isPassive(node *document.Node, kind string) bool {
	adjusts := func(member *document.Node) bool {
		return slices.Contains([]string{
			"enabled", "disabled", "name", "timeout", "autoApprove", "alwaysAllow", "disabledTools", "enabled_tools", "disabled_tools",
		}, member.Name)
	}
	return slices.Contains([]string{"builtin", "platform", "frontend", "inline_python", "sdk"}, kind) ||
		node.Get("command") == nil && node.First("settings", "uses") != nil ||
		node.Len() > 0 && len(slices.DeleteFunc(node.Members(), adjusts)) == 0
}

func (e *Entry) readArgv() (err error) {
	words := e.Command.Items()
	if e.Command.Kind() != document.List {
		if kind := e.Args.Kind(); kind != document.List && kind != document.Null {
			return errors.New("args must be a list")
		}
		words = append([]*document.Node{e.Command}, e.Args.Items()...)
	}
	for _, word := range words {
		if word.Kind() != document.String && word.Kind() != document.Scalar {
			return errors.New("the command and each argument must be a string")
		}
		e.Argv = append(e.Argv, word.Text())
	}
	if len(e.Argv) == 0 || strings.TrimSpace(e.Argv[0]) == "" {
		return errors.New("its command is empty")
	}
	if env := e.env(); env != nil && env.Kind() != document.Map {
		return fmt.Errorf("%s must hold values by name", env.Name)
	}
	e.Shim, err = parseShim(e.Argv)
	return err
}

func (e Entry) env() *document.Node { return e.Launch.First("env", "environment", "envs") }

// Line returns the line of its file on which the entry starts.
func (e Entry) Line() int { return e.File.Document.Line(e.Node) }

// Cause returns Err without the file, the line and the name.
func (e Entry) Cause() error { return errors.Unwrap(e.Err) }

// SetsVariable reports whether the entry gives its server a variable.
func (e Entry) SetsVariable(name string) bool { return e.env().Get(name) != nil }

func (e Entry) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: line %d: server %q: %w", e.File.Path, e.Line(), e.Name, fmt.Errorf(format, args...))
}

// Anywhere reports whether the entry runs in whichever project its client is started in.
func (e Entry) Anywhere() bool { return e.Scope == User && e.Launch.Get("cwd").Text() == "" }

// TimeoutKeys returns how the entry's client is told its limits.
func (e Entry) TimeoutKeys() (start, call Timeout) {
	start, call = e.Client.Start, e.Client.Call
	if e.Client.ID == opencode && e.Node == e.File.Document.Root.Get("mcp", "servers", e.Name) { // its second schema
		start.Key, start.Unconfirmed = "timeout.startup", true
		call.Key, call.Unconfirmed = "timeout.request", true
	}
	return start, call
}

// StartTimeout returns how long the client waits for this server to start, or 0 if that is not known.
func (e Entry) StartTimeout() time.Duration {
	start, _ := e.TimeoutKeys()
	if e.Client.ID == codex && e.Node.Get(start.Key) == nil {
		start.Key, start.Unit = "startup_timeout_ms", ms
	}
	return e.timeout(start)
}

// CallTimeout returns how long the client waits for a call to this server, or 0 if that is not known.
func (e Entry) CallTimeout() time.Duration {
	_, call := e.TimeoutKeys()
	return e.timeout(call)
}

func (e Entry) timeout(t Timeout) time.Duration {
	if e.File.Guessed && e.Client.syntax == document.JSON {
		return 0 // clients whose files look alike count in different units
	}
	own := duration(e.Node.Get(strings.Split(t.Key, ".")...).Text(), t.Unit)
	if own == 0 && t.Variable != "" {
		own = duration(cmp.Or(rootOf(ClaudeSettings()).Get("env", t.Variable).Text(), os.Getenv(t.Variable)), ms)
	}
	return cmp.Or(own, t.Default)
}

func duration(number string, unit time.Duration) time.Duration {
	n, err := strconv.ParseFloat(strings.ReplaceAll(number, "_", ""), 64)
	if err != nil || !(n > 0) {
		return 0
	}
	return time.Duration(min(n*float64(unit), 1<<62))
}

// Effective returns the entries that a client started in the working folder would use: those that
// are switched on and belong here, and of one client's entries with one name, the one in the narrowest scope.
func Effective(entries []Entry) []Entry {
	dir, _ := os.Getwd()
	here := []string{dir, RepositoryRoot(dir)}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		here = append(here, resolved, RepositoryRoot(resolved))
	}
	var effective []Entry
	for _, e := range entries {
		if e.Scope == Local && !slices.Contains(here, filepath.Clean(e.Project)) {
			continue
		}
		e.Disabled = e.offUnder(e.File.over)
		rival := func(o Entry) bool {
			return o.Name == e.Name && o.Client == e.Client && (o.File == e.File || o.Scope != Elsewhere && e.Scope != Elsewhere)
		}
		switch i := slices.IndexFunc(effective, rival); {
		case i < 0:
			effective = append(effective, e)
		case e.Scope > effective[i].Scope:
			effective[i] = e
		}
	}
	return slices.DeleteFunc(effective, func(e Entry) bool { return e.Disabled || slices.ContainsFunc(here, e.offIn) })
}
