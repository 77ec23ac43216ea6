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

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// A dialect is the set of ways in which a client lets an entry name a variable.
type dialect uint8

const (
	braced     dialect = 1 << iota // ${V} and ${V:-default}
	bare                           // $V
	editor                         // ${env:V}, ${file:PATH}, ${input:ID}, ${workspaceFolder} and the like
	curly                          // {env:V} and {file:PATH}
	secrets                        // ${{ secrets.V }}
	keepsUnset                     // a variable that is not set stays as written
)

var reference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\$\{\{[^{}]*\}\}|\$\{[^{}]+\}|\{(env|file):[^{}]+\}|\$[A-Za-z_]\w*`)
})

// ErrNeedsEditor marks a sound entry with a value that its editor asks for or computes.
var ErrNeedsEditor = errors.New("only the editor can fill in")

// An expander fills in variables as one client would, and notes what it could not.
type expander struct {
	dialect dialect
	project string // the working folder of the client
	folder  string // of the config file
	unset   []string
	err     error
}

func (x *expander) expand(s string) string {
	if !strings.ContainsAny(s, "${") {
		return s
	}
	return reference().ReplaceAllStringFunc(s, x.resolve)
}

func (x *expander) resolve(written string) string {
	inside := strings.Trim(written, "${} ")
	switch {
	case strings.HasPrefix(written, "${{"):
		if name, found := strings.CutPrefix(inside, "secrets."); found && x.dialect&secrets != 0 {
			return x.variable(name, written)
		}
	case strings.HasPrefix(written, "${"):
		if value, found := x.builtIn(inside); found {
			return value
		}
		name, fallback, hasFallback := strings.Cut(inside, ":-")
		switch {
		case x.dialect&editor != 0 && !hasFallback && strings.Contains(inside, ":"):
			return x.tagged(inside, written)
		case x.dialect&braced != 0 && hasFallback:
			return cmp.Or(os.Getenv(name), fallback)
		case x.dialect&braced != 0:
			return x.variable(name, written)
		}
	case written[0] == '{' && x.dialect&curly != 0:
		return x.tagged(inside, written)
	case written[0] == '$' && x.dialect&bare != 0:
		return x.variable(inside, written)
	}
	return written
}

func (x *expander) builtIn(name string) (value string, found bool) {
	switch name {
	case "workspaceFolder", "workspaceRoot", "cwd":
		value = x.project
	case "workspaceFolderBasename":
		value = filepath.Base(x.project)
	case "userHome":
		value = expandHome("~")
	case "/", "pathSeparator":
		value = string(filepath.Separator)
	}
	return value, value != "" && x.dialect&editor != 0
}

func (x *expander) tagged(inside, written string) string {
	switch tag, name, _ := strings.Cut(inside, ":"); tag {
	case "env":
		return x.variable(name, "")
	case "file":
		return strings.TrimSpace(x.readFile(absolute(name, x.folder)))
	case "input", "command", "config":
		x.err = fmt.Errorf("%w %s", ErrNeedsEditor, written)
	}
	return written
}

func (x *expander) variable(name, written string) string {
	value, set := os.LookupEnv(name)
	if set {
		return value
	}
	if !slices.Contains(x.unset, name) {
		x.unset = append(x.unset, name)
	}
	if x.dialect&keepsUnset != 0 {
		return written
	}
	return ""
}

func (x *expander) readFile(path string) string {
	content, err := ReadBytes(path)
	if err == nil {
		if content, err = document.Decode(content); err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}
	x.err = cmp.Or(x.err, err)
	return string(content)
}

// absolute resolves a path from a config file against dir.
func absolute(path, dir string) string {
	if path = expandHome(path); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
