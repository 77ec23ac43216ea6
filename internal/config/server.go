package config

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/server"
)

// Server returns what the entry's client would start or reach, with variables filled in from this
// process's environment. It sees through `preheat run` and takes its flags, the name included.
func (e Entry) Server() (server.Spec, error) {
	if e.Err != nil {
		return server.Spec{}, e.Err
	}
	srv, x := e.resolve()
	switch {
	case x.err != nil:
		return srv, e.errorf("%w", x.err)
	case len(srv.Command) > 0 && srv.Command[0] != "", server.IsWebURL(srv.URL):
		return srv, nil
	case len(x.unset) > 0:
		return srv, e.errorf("it needs %s, which is not set", x.unset[0])
	}
	return srv, e.errorf("its url must be an http:// or https:// address")
}

// Unset returns the variables that the entry names and that are not set.
func (e Entry) Unset() []string {
	_, x := e.resolve()
	return x.unset
}

func (e Entry) resolve() (server.Spec, *expander) {
	project := e.Project
	if project == "" {
		project, _ = os.Getwd()
	}
	x := &expander{dialect: e.Client.variables, project: project, folder: filepath.Dir(e.File.Path)}
	server := server.Spec{Name: e.Name, URL: x.expand(e.URL), SSE: e.Transport == SSE}
	for _, word := range e.Argv {
		server.Command = append(server.Command, x.expand(word))
	}
	if shim, err := parseShim(server.Command); shim != nil {
		server = shim.Spec
	} else {
		x.err = cmp.Or(x.err, err)
	}
	if e.URL != "" {
		server.Headers = e.headers(x)
	}
	server.Required = server.Required || e.Required
	server.Dir = absolute(x.expand(e.Launch.Get("cwd").Text()), project)
	server.Env = e.environment(x)
	return server, x
}

func (e Entry) headers(x *expander) []server.Header {
	var headers []server.Header
	for _, header := range cmp.Or(e.Launch.First("headers", "http_headers"), e.Node.Get("requestOptions", "headers")).Members() {
		headers = append(headers, server.Header{Name: header.Name, Value: x.expand(header.Text())})
	}
	// Codex names variables in keys of their own.
	for _, header := range e.Node.Get("env_http_headers").Members() {
		if value := x.variable(header.Text(), ""); value != "" {
			headers = append(headers, server.Header{Name: header.Name, Value: value})
		}
	}
	if name := e.Node.Get("bearer_token_env_var").Text(); name != "" {
		if token := x.variable(name, ""); token != "" {
			headers = append(headers, server.Header{Name: "Authorization", Value: "Bearer " + token})
		}
	}
	return headers
}

// environment layers what the server inherits, its envFile and its env.
func (e Entry) environment(x *expander) []string {
	env := os.Environ()
	if e.Client.passes != nil && e.Transport == Stdio && runtime.GOOS != "windows" {
		passed := slices.Concat(e.Client.passes, e.Node.Get("env_vars").Texts())
		env = slices.DeleteFunc(env, func(pair string) bool {
			name, _, _ := strings.Cut(pair, "=")
			return !slices.Contains(passed, name)
		})
	}
	if e.Client.ID == ClaudeCode && e.Project != "" {
		env = append(env, "CLAUDE_PROJECT_DIR="+e.Project)
	}
	if file := e.Launch.Get("envFile").Text(); file != "" {
		env = append(env, dotenv(x.readFile(absolute(x.expand(file), x.project)))...)
	}
	for _, variable := range e.env().Members() {
		if variable.Kind() == document.Null { // takes an inherited variable away
			env = slices.DeleteFunc(env, func(pair string) bool { return strings.HasPrefix(pair, variable.Name+"=") })
			continue
		}
		env = append(env, variable.Name+"="+x.expand(variable.Text()))
	}
	return env
}

// dotenv reads KEY=value lines. The libraries for this compile patterns in init, which every launch would pay for.
func dotenv(content string) []string {
	var env []string
	for line := range strings.Lines(content) {
		name, value, found := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		if !found || strings.HasPrefix(name, "#") {
			continue
		}
		switch value = strings.TrimSpace(value); {
		case strings.HasPrefix(value, `"`):
			value, _, _ = strings.Cut(strings.ReplaceAll(value[1:], `\"`, "\x00"), `"`)
			value = strings.NewReplacer("\x00", `"`, `\n`, "\n").Replace(value)
		case strings.HasPrefix(value, "'"):
			value, _, _ = strings.Cut(value[1:], "'")
		default:
			value, _, _ = strings.Cut(value, " #")
			value = strings.TrimSpace(value)
		}
		env = append(env, strings.TrimSpace(name)+"="+value)
	}
	return env
}
