package install

import (
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/text"
)

// describe words the change of an entry from one shim to another, either of which may be nil.
// It leaves out the server's own command line, and each flag that stays as it is.
func describe(name string, old, next *config.Shim, secrets *secret.Set) Change {
	before := phrases(old)
	after := phrases(next)
	return Change{
		Name:   name,
		Before: secrets.Redact(difference(before, after)),
		After:  secrets.Redact(difference(after, before)),
	}
}

// phrases returns a shim's program, and then each of its flags with its value.
func phrases(shim *config.Shim) []string {
	if shim == nil {
		return nil
	}
	program := config.Abbreviate(shim.Binary) + " run"
	if shim.Launcher != "" {
		program = config.Abbreviate(shim.Launcher) + ", which calls preheat run"
	}
	all := []string{program}
	for _, word := range runFlags(shim.Spec) {
		if strings.HasPrefix(word, "--") {
			all = append(all, word)
		} else {
			all[len(all)-1] += " " + text.ShellLine(word)
		}
	}
	return all
}

func difference(these, others []string) string {
	shared := func(phrase string) bool { return slices.Contains(others, phrase) }
	return strings.Join(slices.DeleteFunc(slices.Clone(these), shared), " ")
}
