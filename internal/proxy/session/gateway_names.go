package session

import (
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Model APIs refuse a whole request over one name that is too long, or that has a character other
// than a letter, a digit, _ or -. A name that has to change gains a hash of what it was, so that it
// depends on no other name and on no order of starting.
const (
	maxName    = 64
	maxPrefix  = 32
	hashLength = 6
	separator  = "__"
)

// withHash cuts name so that it fits limit with a hash of origin behind it.
func withHash(name string, limit int, origin ...string) string {
	return name[:min(len(name), limit-hashLength-1)] + "_" + server.Digest(origin...)[:hashLength]
}

// endsInHash reports whether only a list can tell what a name stands for.
func endsInHash(name string) bool {
	start := len(name) - hashLength
	return start > 0 && name[start-1] == '_' && strings.Trim(name[start:], "0123456789abcdef") == ""
}

// prefixFor returns what goes before the names of the tools and prompts of one of these servers.
func prefixFor(name string, all []string) string {
	prefix := text.Identifier(name)
	taken := prefix != name && slices.ContainsFunc(all, func(other string) bool {
		return other != name && text.Identifier(other) == prefix
	})
	if taken || len(prefix) > maxPrefix {
		prefix = withHash(prefix, maxPrefix, name)
	}
	return prefix + separator
}

// prefixed returns the name under which a server's tool or prompt is offered.
func (m *member) prefixed(name string) string {
	if text.Identifier(name) != name || len(m.prefix)+len(name) > maxName {
		return m.unique(name)
	}
	return m.prefix + name
}

// unique returns a name that no other server's can equal.
func (m *member) unique(name string) string {
	return withHash(m.prefix+text.Identifier(name), maxName, m.name, name)
}

// spellings returns the names by which a user may know a tool.
func (m *member) spellings(tool string) []string {
	return []string{tool, m.prefix + tool, m.prefix + text.Identifier(tool), m.prefixed(tool), m.unique(tool)}
}

// A resource that several servers have is offered under an alias that names its server. That of a
// view keeps its scheme, because a client shows nothing else as one.
const (
	aliasStart     = "preheat://"
	viewScheme     = "ui://"
	viewAliasStart = viewScheme + "preheat/"
)

// alias returns the URI that tells this server's resource from another's.
func (m *member) alias(uri string) string {
	name := strings.TrimSuffix(m.prefix, separator)
	if rest, isView := strings.CutPrefix(uri, viewScheme); isView {
		return viewAliasStart + name + "/" + rest
	}
	return aliasStart + name + "/" + uri
}

// unalias returns the server that an alias names and its own URI, or nil if uri is no alias.
func (all members) unalias(uri string) (owner *member, own string) {
	scheme := ""
	rest, isAlias := strings.CutPrefix(uri, aliasStart)
	if !isAlias {
		scheme = viewScheme
		rest, isAlias = strings.CutPrefix(uri, viewAliasStart)
	}
	name, rest, hasPath := strings.Cut(rest, "/")
	if !isAlias || !hasPath {
		return nil, ""
	}
	for _, m := range all {
		if m.prefix == name+separator {
			return m, scheme + rest
		}
	}
	return nil, ""
}

// byPrefix returns the server whose prefix a name starts with, or nil. The longest prefix wins.
func (all members) byPrefix(name string) *member {
	var owner *member
	for _, m := range all {
		if strings.HasPrefix(name, m.prefix) && (owner == nil || len(m.prefix) > len(owner.prefix)) {
			owner = m
		}
	}
	return owner
}
