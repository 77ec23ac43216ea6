package config

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// ErrWebSocket marks a sound entry whose transport only its client speaks.
var ErrWebSocket = errors.New("it uses WebSocket, which preheat does not speak")

// Server returns what the entry's client would start or reach, with variables filled in from this
// process's environment and the client's settings. It sees through `preheat run` and takes its flags, the name included.
func (e Entry) Server() (server.Spec, error) {
	if e.Err != nil {
		return server.Spec{}, e.Err
	}
	spec, x := resolve(e)
	switch {
	case x.err != nil:
		return spec, e.errorf("%w", x.err)
	case e.Transport == WebSocket:
		return spec, e.errorf("%w", ErrWebSocket)
	case len(spec.Command) > 0 && spec.Command[0] != "", server.IsWebURL(spec.URL):
		return spec, nil
	case len(x.unset) > 0:
		return spec, e.errorf("it needs %s, which is not set", x.unset[0])
	}
	return spec, e.errorf("its url must be an http:// or https:// address")
}

// Unset returns the variables that the entry names and that are not set.
func (e Entry) Unset() []string {
	_, x := resolve(e)
	return x.unset
}

// resolve returns as much of the entry's server as can be known. The expander tells what could not.
func resolve(e Entry) (server.Spec, *expander) {
	x := newExpander(e)
	spec := server.Spec{Name: e.Name, Command: x.expandAll(e.Argv)}
	shim, err := ParseShim(spec.Command)
	x.fail(err)
	if shim != nil {
		spec = shim.Spec
	}
	if spec.Wrapping.Client == "" && !e.File.Guessed {
		spec.Wrapping.Client = e.Client.ID
	}
	spec.Required = spec.Required || e.Required
	spec.Narrow(offeredTools(e))
	spec.Dir = workingFolderOf(e, x)
	spec.Env = environmentOf(e, x)
	if home, _ := lookupIn(spec.Env, state.Variable); spec.Home == "" && home != os.Getenv(state.Variable) {
		spec.Home = home
	}
	if spec.Home != "" {
		spec.Home = absolute(spec.Home, spec.Dir)
	}
	if shim != nil {
		x.fail(spec.ExpandHeaders())
	} else if e.URL != "" {
		addRemote(&spec, e, x)
	}
	return spec, x
}

func workingFolderOf(e Entry, x *expander) string {
	cwd := x.expand(e.Client.setting(e.launch(), "cwd").Text())
	if plugin := e.File.plugin; plugin != nil && cwd != "" {
		return absolute(cwd, plugin.root)
	}
	return absolute(cwd, x.workDir)
}

// environmentOf layers what the server inherits, what its client adds, its envFile and its env.
func environmentOf(e Entry, x *expander) []string {
	env := inherited(e)
	for _, pair := range x.env {
		name, _, _ := strings.Cut(pair, "=")
		if !e.Client.hidesSecrets || !secret.IsName(name) {
			env = append(env, pair)
		}
	}
	env = append(env, e.Client.behaviour().serverEnvironment(e)...)
	if file := e.launch().Get("envFile").Text(); file != "" {
		variables, err := readEnvFile(absolute(x.expand(file), x.workDir))
		x.fail(err)
		env = append(env, variables...)
	}
	for _, variable := range e.env().Members() {
		if variable.Kind() == document.Null { // this takes an inherited variable away
			env = slices.DeleteFunc(env, func(pair string) bool { return strings.HasPrefix(pair, variable.Name+"=") })
			continue
		}
		env = append(env, variable.Name+"="+x.expand(variable.Text()))
	}
	return env
}

// inherited returns the variables of this process that the entry's client would pass on.
func inherited(e Entry) []string {
	if e.Client.passes == nil || e.Transport != Stdio || runtime.GOOS == "windows" {
		return os.Environ()
	}
	passed := slices.Clone(e.Client.passes)
	for _, item := range e.keys.Get("env_vars").Items() {
		passed = append(passed, item.Text(), item.Get("name").Text()) // an item is a name, or a table that holds one
	}
	return slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return !slices.Contains(passed, name)
	})
}

// The keys with which clients narrow a server's tools. Each counts for every client: one file can serve
// several, and a tool that the user has switched off must not run because the wrong one was assumed.
var (
	onlyToolsKeys   = []string{"enabled_tools", "includeTools", "tools", "available_tools"}
	exceptToolsKeys = []string{"disabled_tools", "excludeTools", "disabledTools"}
)

// offeredTools returns the tools that the entry lets its client offer.
func offeredTools(e Entry) server.ToolSet {
	layers := []*document.Node{e.keys}
	if e.File.plugin != nil { // the user's settings can narrow a plugin's own choice, but not widen it
		layers = append(layers, e.Node)
	}
	var offered server.ToolSet
	for _, keys := range layers {
		for _, key := range onlyToolsKeys {
			list := keys.Get(key)
			emptyMeansAll := key == "available_tools" // as it does for Goose
			if isListOfNames(list) && (list.Len() > 0 || !emptyMeansAll) {
				offered.Restrict(toolNames(list))
			}
		}
		for _, key := range exceptToolsKeys {
			offered.Exclude(toolNames(keys.Get(key)))
		}
	}
	return offered
}

// isListOfNames tells a filter from other uses of its key, such as a table of settings or a list of definitions.
func isListOfNames(n *document.Node) bool {
	return n.Kind() == document.List && !slices.ContainsFunc(n.Items(), func(item *document.Node) bool { return item.Kind() == document.Map })
}

// toolNames reads a list of tools. Gemini CLI lets arguments follow a name, in parentheses.
func toolNames(list *document.Node) []string {
	names := list.Texts()
	for i, name := range names {
		names[i], _, _ = strings.Cut(name, "(")
	}
	return names
}
