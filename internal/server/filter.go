package server

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// A ToolSet is the tools that a client's own config lets through, by their exact names or "*" for all.
// The zero ToolSet holds every tool.
type ToolSet struct {
	only   [][]string // a tool must be in each of these
	except []string
}

// Restrict leaves only the named tools in the set.
func (s *ToolSet) Restrict(tools []string) {
	if !slices.Contains(tools, "*") {
		s.only = append(slices.Clip(s.only), tools)
	}
}

// Exclude takes the named tools out of the set.
func (s *ToolSet) Exclude(tools []string) { s.except = append(slices.Clip(s.except), tools...) }

func (s ToolSet) isAll() bool { return len(s.only)+len(s.except) == 0 }

func (s ToolSet) holds(tool string) bool {
	lacks := func(tools []string) bool { return !slices.Contains(tools, tool) }
	return lacks(s.except) && !slices.Contains(s.except, "*") && !slices.ContainsFunc(s.only, lacks)
}

// Offered returns the tools that the client's own config lets through.
func (o Options) Offered() ToolSet { return o.offered }

// Narrow withholds every tool that is not in set, whatever the flags allow.
func (o *Options) Narrow(set ToolSet) {
	for _, tools := range set.only {
		o.offered.Restrict(tools)
	}
	o.offered.Exclude(set.except)
}

// Filters reports whether any tool might be withheld.
func (o Options) Filters() bool { return len(o.Allow)+len(o.Deny) > 0 || !o.offered.isAll() }

// Permits reports whether a tool may be listed and called. The first name is the server's own for it,
// and a glob may match any of its names.
func (o Options) Permits(names ...string) bool {
	return o.offered.holds(names[0]) && !matchesAny(o.Deny, names) && (len(o.Allow) == 0 || matchesAny(o.Allow, names))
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
