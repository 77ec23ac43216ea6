package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A dialect is the set of ways in which a client lets an entry name a variable.
type dialect uint8

const (
	braced           dialect = 1 << iota // ${V} and ${V:-default}
	bare                                 // $V
	editor                               // ${env:V}, ${file:PATH}, ${input:ID}, ${workspaceFolder} and the like
	curly                                // {env:V} and {file:PATH}
	secrets                              // ${{ secrets.V }}
	keepsUnset                           // a variable that is not set stays as written
	keepsEmpty                           // a variable that is set but empty does not take its default
	ownEnvInRequests                     // the URL and the headers may name the entry's own variables, as ${V} or $V
)

func (d dialect) has(way dialect) bool { return d&way != 0 }

var reference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{\{[^{}]*\}\}|\$\{[^{}]+\}|\{(env|file):[^{}]+\}|\$[A-Za-z_]\w*`)
})

// ErrNeedsEditor marks a sound entry with a value that its editor asks for or computes.
var ErrNeedsEditor = errors.New("only the editor can fill in")

// An expander fills in variables as one client would, and notes what it could not.
type expander struct {
	dialect dialect
	workDir string            // the working folder of the client
	fileDir string            // the folder of the config file
	env     []string          // what the client adds to the environment that it was started with
	given   map[string]string // names that stand for a value in any dialect, such as a plugin's folder

	unset []string
	err   error
}

func newExpander(e Entry) *expander {
	x := &expander{dialect: e.Client.variables, workDir: e.folder(), fileDir: filepath.Dir(e.File.Path)}
	s := e.File.settings
	x.env = s.list("environment of "+e.Client.ID, x.workDir, func() []string { return e.Client.behaviour().environment(s, x.workDir) })
	if plugin := e.File.plugin; plugin != nil && plugin.variables != nil {
		x.given = plugin.variables(x.workDir)
	}
	return x
}

// lookup returns a variable of the client's own environment.
func (x *expander) lookup(name string) (value string, set bool) {
	value, set = lookupIn(x.env, name)
	if set {
		return value, true
	}
	return os.LookupEnv(name)
}

// lookupIn returns a variable from a list of KEY=value, in which the last of duplicates counts.
func lookupIn(env []string, name string) (value string, set bool) {
	for _, pair := range slices.Backward(env) {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value, true
		}
	}
	return "", false
}

func (x *expander) expand(s string) string {
	if !strings.ContainsAny(s, "${") {
		return s
	}
	return reference().ReplaceAllStringFunc(s, x.resolve)
}

func (x *expander) expandAll(words []string) []string {
	var expanded []string
	for _, word := range words {
		expanded = append(expanded, x.expand(word))
	}
	return expanded
}

// resolve returns the value of one reference, or the reference itself if the dialect lacks its form.
func (x *expander) resolve(written string) string {
	inside := strings.Trim(written, "${} ")
	switch {
	case strings.HasPrefix(written, "${{"):
		if name, found := strings.CutPrefix(inside, "secrets."); found && x.dialect.has(secrets) {
			return x.variable(name, written)
		}
	case strings.HasPrefix(written, "${"):
		return x.resolveBraced(inside, written)
	case written[0] == '{' && x.dialect.has(curly):
		return x.resolveTagged(inside, written)
	case written[0] == '$' && x.dialect.has(bare):
		return x.variable(inside, written)
	}
	return written
}

func (x *expander) resolveBraced(inside, written string) string {
	if value, found := x.given[inside]; found {
		return value
	}
	name, fallback, hasFallback := strings.Cut(inside, ":-")
	if x.dialect.has(editor) && !hasFallback {
		if value := x.editorValue(name); value != "" {
			return value
		}
		if strings.Contains(name, ":") {
			return x.resolveTagged(name, written)
		}
	}
	if !x.dialect.has(braced) {
		return written
	}
	if !hasFallback {
		return x.variable(name, written)
	}
	value, set := x.lookup(name)
	if set && x.dialect.has(keepsEmpty) {
		return value
	}
	return cmp.Or(value, fallback)
}

// editorValue returns one of the values that editors predefine, or "".
func (x *expander) editorValue(name string) string {
	switch name {
	case "workspaceFolder", "workspaceRoot", "cwd":
		return x.workDir
	case "workspaceFolderBasename":
		return filepath.Base(x.workDir)
	case "userHome":
		return expandHome("~")
	case "/", "pathSeparator":
		return string(filepath.Separator)
	}
	return ""
}

// resolveTagged fills in a reference such as env:V or file:PATH.
func (x *expander) resolveTagged(inside, written string) string {
	tag, name, _ := strings.Cut(inside, ":")
	switch tag {
	case "env":
		return x.variable(name, "")
	case "file":
		content, err := readText(absolute(name, x.fileDir))
		x.fail(err)
		return strings.TrimSpace(content)
	case "input", "command", "config":
		x.fail(fmt.Errorf("%w %s", ErrNeedsEditor, written))
	}
	return written
}

func (x *expander) variable(name, written string) string {
	value, set := x.lookup(name)
	if set {
		return value
	}
	if !slices.Contains(x.unset, name) {
		x.unset = append(x.unset, name)
	}
	if x.dialect.has(keepsUnset) {
		return written
	}
	return ""
}

// fail notes err, unless it is nil or an earlier one has been noted.
func (x *expander) fail(err error) { x.err = cmp.Or(x.err, err) }
