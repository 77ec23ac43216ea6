package session

import (
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
)

// Model APIs refuse a whole request over one name that is too long or has another character than
// letters, digits, _ and -. A name that has to change gains a hash of what it was, so that it
// depends on no other name and on no order of starting.
const (
	maxName   = 64
	maxPrefix = 32
	hashLen   = 6
	separator = "__"
)

func sanitized(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
}

// hashed cuts name to fit limit with a hash of origin behind it.
func hashed(name string, limit int, origin ...string) string {
	return name[:min(len(name), limit-hashLen-1)] + "_" + server.Digest(origin...)[:hashLen]
}

// prefixFor returns what goes before the names of one of these servers.
func prefixFor(server string, all []string) string {
	prefix := sanitized(server)
	taken := prefix != server && slices.ContainsFunc(all, func(other string) bool { return other != server && sanitized(other) == prefix })
	if taken || len(prefix) > maxPrefix {
		prefix = hashed(prefix, maxPrefix, server)
	}
	return prefix + separator
}

// prefixed returns the name under which a server's tool or prompt is offered.
func (m *member) prefixed(name string) string {
	clean := sanitized(name)
	if clean != name || len(m.prefix)+len(name) > maxName {
		return m.unique(name)
	}
	return m.prefix + name
}

// spellings returns the names by which a user may know a tool.
func (m *member) spellings(tool string) []string {
	return []string{tool, m.prefix + tool, m.prefix + sanitized(tool), m.prefixed(tool), m.unique(tool)}
}

// unique returns a name that no other server's can equal.
func (m *member) unique(name string) string {
	return hashed(m.prefix+sanitized(name), maxName, m.name, name)
}

// looksHashed reports whether only a list can tell what a name stands for.
func looksHashed(name string) bool {
	i := len(name) - hashLen
	return i > 0 && name[i-1] == '_' && strings.Trim(name[i:], "0123456789abcdef") == ""
}

// aliasScheme starts the URI of a resource that several servers list.
const aliasScheme = "preheat://"

func (m *member) aliasPrefix() string {
	return aliasScheme + strings.TrimSuffix(m.prefix, separator) + "/"
}
