package proc

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// Resolve returns the command line that [Start] would run, with the program's full path first.
// A program that is not found as written is tried as some clients read it: with ~ expanded,
// and split at spaces. The error wraps [transport.ErrCannotStart].
func Resolve(s server.Spec) ([]string, error) {
	if len(s.Command) == 0 || strings.TrimSpace(s.Command[0]) == "" {
		return nil, fmt.Errorf("%w: its command is empty", transport.ErrCannotStart)
	}
	if info, err := os.Stat(cmp.Or(s.Dir, ".")); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("%w: its working folder %s does not exist", transport.ErrCannotStart, s.Dir)
	}
	f := finder{dir: s.Dir, env: Environment(s)}
	written := s.Command[0]
	for _, words := range [][]string{{written}, f.expand([]string{written}), f.expand(split(written))} {
		if program := f.find(words[0]); program != "" {
			return slices.Concat([]string{program}, words[1:], s.Command[1:]), nil
		}
	}
	return nil, fmt.Errorf("%w: %w", transport.ErrCannotStart, f.explain(written))
}

// Environment returns the server's variables, each once. Python would otherwise hold its replies back.
func Environment(s server.Spec) []string {
	env := s.Env
	if env == nil {
		env = os.Environ()
	}
	return (&exec.Cmd{Env: append([]string{"PYTHONUNBUFFERED=1"}, env...)}).Environ()
}

// A finder looks for a program as the server would, whereas exec.LookPath goes by our own PATH and folder.
type finder struct {
	dir string
	env []string
}

func (f finder) getenv(name string) string {
	for _, entry := range f.env {
		if key, value, _ := strings.Cut(entry, "="); sameVariable(key, name) {
			return value
		}
	}
	return ""
}

func (f finder) find(name string) string {
	folders := []string{""}
	if isBare(name) {
		folders = f.folders()
	}
	for _, folder := range folders {
		if program := f.program(f.absolute(filepath.Join(folder, name))); program != "" {
			return program
		}
	}
	return ""
}

func (f finder) absolute(path string) string {
	if !filepath.IsAbs(path) {
		path, _ = filepath.Abs(filepath.Join(f.dir, path))
	}
	return path
}

func (f finder) expand(words []string) []string {
	home := f.getenv(homeVariable)
	if home == "" {
		home, _ = os.UserHomeDir()
	}
	for i, word := range words {
		if rest, ok := strings.CutPrefix(word, "~"); ok && (rest == "" || os.IsPathSeparator(rest[0])) {
			words[i] = home + rest
		}
	}
	return words
}

func (f finder) explain(written string) error {
	if first := split(written)[0]; isBare(first) {
		path := strings.Join(f.folders(), string(filepath.ListSeparator))
		return notFoundError(fmt.Sprintf("command %q was not found in PATH (%s)", first, path))
	}
	path := f.absolute(f.expand([]string{written})[0])
	if _, err := os.Stat(path); err == nil {
		return fmt.Errorf("command %s is not an executable file", path)
	}
	return notFoundError(fmt.Sprintf("command %s was not found", path))
}

// A notFoundError is an [exec.ErrNotFound] that says where the search went.
type notFoundError string

func (e notFoundError) Error() string { return string(e) }
func (notFoundError) Unwrap() error   { return exec.ErrNotFound }

func isBare(name string) bool { return filepath.Base(name) == name }

// split cuts a command line into at least one word. Quotes group; a backslash is itself, as in a Windows path.
func split(line string) []string {
	var (
		words  []string
		word   strings.Builder
		quote  rune
		inWord bool
	)
	for _, r := range line {
		switch {
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
			inWord = true
		case quote != 0 || !unicode.IsSpace(r):
			word.WriteRune(r)
			inWord = true
		case inWord:
			words = append(words, word.String())
			inWord = false
			word.Reset()
		}
	}
	if inWord || words == nil {
		words = append(words, word.String())
	}
	return words
}
