package server

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Filters reports whether any tool might be withheld.
func (o Options) Filters() bool { return len(o.Allow)+len(o.Deny) > 0 }

// Permits reports whether a tool may be listed and called. A glob may match any of its names.
func (o Options) Permits(names ...string) bool {
	return !matchesAny(o.Deny, names) && (len(o.Allow) == 0 || matchesAny(o.Allow, names))
}

// CheckGlobs reports the first glob that is malformed, and so would match nothing.
func CheckGlobs(globs []string) error {
	for _, glob := range globs {
		if _, err := path.Match(glob, ""); err != nil {
			return fmt.Errorf("%q is not a valid glob", glob)
		}
	}
	return nil
}

func matchesAny(globs, names []string) bool {
	// A tool's name is no path, so a star must match its slashes too.
	flat := func(s string) string { return strings.ReplaceAll(s, "/", "\x00") }
	return slices.ContainsFunc(globs, func(glob string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			matched, _ := path.Match(flat(glob), flat(name))
			return matched
		})
	})
}

func appendNew(globs []string, glob string) []string {
	if slices.Contains(globs, glob) {
		return globs
	}
	return append(slices.Clip(globs), glob)
}
