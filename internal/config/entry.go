package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// A Transport is how a client reaches a server.
type Transport string

// The transports.
const (
	Stdio     Transport = "stdio"
	HTTP      Transport = "http"
	SSE       Transport = "sse"
	WebSocket Transport = "ws" // which preheat does not speak
)

// An Entry is one server in a config file, as it is written there. [Entry.Server] gives its meaning.
type Entry struct {
	Name    string
	Client  *Client
	File    *File
	Scope   Scope
	Project string // the folder that a project's or a local entry belongs to
	Plugin  string // the plugin or extension that brings it

	Transport Transport
	Argv      []string // with `preheat run` and its flags, or with its launcher, if it is wrapped
	URL       string
	Shim      *Shim // nil if it is not wrapped

	Disabled   bool
	Required   bool  // the client will not start without the live server
	AlwaysLoad bool  // it has Claude Code's key of that name
	Err        error // what is wrong with it, with its file and line

	// These are for editing: the entry in its file, the map that holds its command, and the command
	// and arguments in that map. Command is a list if it holds the arguments too.
	Node, Launch, Command, Args *document.Node

	keys    *document.Node // Node, with what other files lay over it
	workDir string         // where its client is started, if that is known
}

// The names that clients give to an entry's keys.
var (
	commandKeys = []string{"command", "cmd", "path"}
	urlKeys     = []string{"httpUrl", "serverUrl", "url", "uri"}
	launchKeys  = []string{"command", "args", "cwd", "url", "httpUrl"}
)

// launchOf returns the map that holds an entry's command, which Cline and old versions of Zed nest.
func launchOf(entry *document.Node) *document.Node {
	for _, key := range []string{"command", "transport"} {
		if nested := entry.Get(key); nested.Kind() == document.Map {
			return nested
		}
	}
	return entry
}

// namesServer reports whether an entry has a command or a URL.
func namesServer(entry *document.Node) bool {
	launch := launchOf(entry)
	return launch.First(commandKeys...) != nil || launch.First(urlKeys...) != nil
}

func (e *Entry) locateCommand() {
	e.Launch = launchOf(e.Node)
	e.Command = e.Launch.First(commandKeys...)
	e.Args = e.Launch.Get("args")
}

// interpret fills in the entry from its keys, and reports whether it has anything to launch or reach.
func (e *Entry) interpret(keys *document.Node) bool {
	e.keys = keys
	if e.isPassive() {
		return false
	}
	e.Disabled = e.Client.setting(keys, "disabled").Is(true) || e.Client.setting(keys, "enabled").Is(false) ||
		e.Client.behaviour().switchedOff(*e)
	e.Required = e.Client.TurnWait.Key != "" && keys.Get("required").Is(true) && keys.Get("startup_readiness").Text() != "catalog"
	e.AlwaysLoad = keys.Get("alwaysLoad").Is(true)
	e.Argv = nil
	e.URL = ""
	e.Shim = nil
	e.Err = nil
	err := e.readTarget()
	if err != nil {
		e.Err = e.errorf("%w", err)
	}
	return true
}

// asMerged returns the entry as its client sees it once all its files are merged.
func (e Entry) asMerged() Entry {
	if len(e.File.stronger)+len(e.File.weaker) > 0 {
		e.interpret(e.File.mergedEntry(e.Name, true))
	}
	return e
}

func (e Entry) launch() *document.Node { return launchOf(e.keys) }

func (e Entry) env() *document.Node { return e.launch().First("env", "environment", "envs") }

// kind returns the entry's type in lower case.
func (e Entry) kind() string {
	return strings.ToLower(e.launch().First("type", "transportType").Text())
}

// isPassive reports whether the entry is meant to have nothing to launch or reach: it is a built-in, comes from
// an extension or a hub, or only adjusts an entry elsewhere. Any other without a command or a URL has a mistake in it.
func (e Entry) isPassive() bool {
	if e.keys.Kind() == document.Null || strings.HasPrefix(e.Name, "//") { // such a key stands in for a comment
		return true
	}
	url := e.launch().First(urlKeys...)
	if e.launch().First(commandKeys...) != nil || url.Text() != "" {
		return false
	}
	placeholder := url != nil && e.kind() != "" && e.Client.untypedURL == needsType
	builtIn := slices.Contains([]string{"builtin", "platform", "frontend", "inline_python", "sdk"}, e.kind())
	imported := e.keys.Get("command") == nil && e.keys.First("settings", "uses") != nil
	adjustments := slices.Concat(
		[]string{"enabled", "disabled", "name", "timeout", "trust", "autoApprove", "alwaysAllow"}, onlyToolsKeys, exceptToolsKeys)
	onlyAdjusts := e.keys.Kind() == document.Map && e.keys.Len() > 0 && e.keys.Without(adjustments...).Len() == 0
	return placeholder || builtIn || imported || onlyAdjusts
}

// readTarget reads the entry's URL or its command line.
func (e *Entry) readTarget() error {
	url := e.launch().First(urlKeys...).Text()
	command := e.launch().First(commandKeys...)
	typedRemote := !slices.Contains([]string{"", "stdio", "local"}, e.kind())
	var err error
	switch {
	case e.keys.Kind() != document.Map:
		return errors.New("it must be an object with a command or a url")
	case url != "" && (command == nil || e.Client.urlWins || typedRemote):
		err = e.readURL(url)
	case command != nil:
		err = e.readArgv(command)
	default:
		return errors.New("it has no command and no url")
	}
	if err == nil && e.Name == "" {
		return errors.New("it has no name")
	}
	return err
}

func (e *Entry) readURL(url string) error {
	e.URL = url
	e.Transport = HTTP
	switch kind := e.kind(); {
	case kind == "sse", kind == "" && e.Client.untypedURL == meansSSE:
		e.Transport = SSE
	case kind == "ws":
		e.Transport = WebSocket
	case kind == "" && e.Client.untypedURL == needsType && !e.File.Guessed:
		return fmt.Errorf(`%s skips a url that has no type; add "type": "http"`, e.Client.Name)
	}
	return nil
}

func (e *Entry) readArgv(command *document.Node) error {
	e.Transport = Stdio
	words := command.Items()
	if command.Kind() != document.List {
		args := e.launch().Get("args")
		if args.Kind() != document.List && args.Kind() != document.Null {
			return errors.New("args must be a list")
		}
		words = append([]*document.Node{command}, args.Items()...)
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
	var err error
	e.Shim, err = ParseShim(e.Argv)
	return err
}

// Line returns the line of its file on which the entry starts.
func (e Entry) Line() int { return e.File.Document.Line(e.Node) }

// Cause returns Err without the file, the line and the name.
func (e Entry) Cause() error { return errors.Unwrap(e.Err) }

// SetsVariable reports whether the entry gives its server a variable.
func (e Entry) SetsVariable(name string) bool { return e.env().Get(name) != nil }

func (e Entry) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: line %d: server %q: %w", e.File.Path, e.Line(), e.Name, fmt.Errorf(format, args...))
}

// ClientName returns the name under which the client shows the server, and by which its rules know it.
func (e Entry) ClientName() string {
	if e.File.plugin == nil {
		return e.Name
	}
	return e.File.plugin.serverPrefix + e.Name
}

// Anywhere reports whether the entry runs in whichever project its client is started in.
func (e Entry) Anywhere() bool {
	return e.Scope <= User && e.Client.setting(e.launch(), "cwd").Text() == ""
}

// In returns the entry as it is for a client that was started in dir.
func (e Entry) In(dir string) Entry {
	e.workDir = dir
	return e
}

// folder returns the folder in which the entry's client is taken to run.
func (e Entry) folder() string {
	if dir := cmp.Or(e.workDir, e.Project); dir != "" {
		return dir
	}
	dir, _ := os.Getwd()
	return dir
}

// Confined says how the client runs the entry's command in a way that preheat must not be part of, or returns "".
func (e Entry) Confined() string {
	switch {
	case e.keys.Get("sandboxEnabled").Is(true):
		return sandboxed
	case e.keys.Get("dev", "debug") != nil:
		return "it runs under a debugger, which needs the server's own command"
	case e.Transport != Stdio || e.Err != nil:
		return ""
	}
	return e.Client.behaviour().confines(e)
}

const sandboxed = "it runs in a sandbox, which would confine preheat too"

// program returns the server's own program as it is written, whether or not the entry is wrapped.
func (e Entry) program() string {
	argv := e.Argv
	if e.Shim != nil {
		argv = e.Shim.Command
	}
	if len(argv) == 0 {
		return ""
	}
	return argv[0]
}
