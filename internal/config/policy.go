package config

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
)

// A Policy is the rules on this machine that allow or deny a client's servers.
// Most go by the command, and would judge a wrapped entry differently.
type Policy struct {
	deny      []rule
	allow     []rule
	allowList string // where the first allow list is; if there is one, a server must match a rule in allow
	exclusive string // the file that holds the only servers that the client may use
	opaque    string // why any entry's command may matter in a way that cannot be told from here

	// commands holds other command lines that the client compares entries with: those in the rules of
	// other projects, and those of plugins.
	commands []rule
}

// A rule names a server by its name, its command line or its URL.
type rule struct {
	source  string // where it stands, worded to start a sentence
	name    string
	command []string
	anyArgs bool   // the command is only the program
	url     string // a pattern, in which a star stands for any text
}

// PolicyOf reads the rules that apply to a file's entries. System is the root of the machine's
// own folders, which is empty except in tests.
func PolicyOf(f *File, system string) Policy {
	s := newSettings()
	s.system = system
	if f.Document != nil {
		s.remember(f.Path, f.Document)
	}
	dir := f.project
	if f.Scope != Project {
		dir, _ = os.Getwd()
	}
	policy := f.Client.behaviour().policy(s, dir)
	if f.Client.localScope {
		policy.commands = append(policy.commands, claudeCommands(f, s, dir)...)
	}
	return policy
}

// Covers says why a rule bears on the entry's command, or returns "". It also reports whether that rule names
// the server's own command, so that the entry is judged differently as long as it is wrapped.
func (p Policy) Covers(e Entry) (reason string, named bool) {
	spec, x := resolve(e)
	for _, r := range slices.Concat(p.deny, p.allow, p.commands) {
		if r.matchesCommand(e.ClientName(), spec.Command, x) {
			return r.source + " names its command", true
		}
	}
	for _, r := range p.deny {
		if r.matchesName(e.ClientName()) {
			return r.source + " names it", false
		}
	}
	if p.allowList != "" && (len(p.allow) == 0 || slices.ContainsFunc(p.allow, rule.isForCommand)) {
		return p.allowList + " allows servers by their command", false
	}
	return cmp.Or(p.opaque, p.excludes(e)), false
}

// Blocked says why the entry's client refuses to use it, or returns "". No rule applies to a file
// whose client is only guessed.
func (e Entry) Blocked() string {
	if e.File.Guessed || e.Err != nil {
		return ""
	}
	return e.Client.behaviour().policy(e.File.settings, e.folder()).Blocks(e)
}

// Blocks says why the client refuses to use the entry, or returns "". A deny rule that names a wrapped
// server counts too, although the client would miss it.
func (p Policy) Blocks(e Entry) string {
	if reason := p.excludes(e); reason != "" || len(p.deny) == 0 && p.allowList == "" {
		return reason
	}
	name := e.ClientName()
	spec, x := resolve(e)
	written := x.expandAll(e.Argv)
	for _, r := range p.deny {
		if r.matchesName(name) || r.matchesURL(spec.URL) || r.matchesCommand(name, written, x) || r.matchesCommand(name, spec.Command, x) {
			return r.source + " names it"
		}
	}
	// A name counts only where the list has no rule of the stricter kind that fits the transport.
	isStricter := rule.isForCommand
	matches := func(r rule) bool { return r.matchesCommand(name, written, x) }
	if e.Transport != Stdio {
		isStricter = rule.isForURL
		matches = func(r rule) bool { return r.matchesURL(spec.URL) }
	}
	if !slices.ContainsFunc(p.allow, isStricter) {
		matches = func(r rule) bool { return r.matchesName(name) }
	}
	if p.allowList != "" && !slices.ContainsFunc(p.allow, matches) {
		return p.allowList + " does not list it"
	}
	return ""
}

func (p Policy) excludes(e Entry) string {
	if p.exclusive == "" || e.File.Path == p.exclusive {
		return ""
	}
	return p.exclusive + " holds the only servers that may be used"
}

// CheckURL returns an error if this process was started by Claude Code, and its rules forbid a remote server.
// Claude Code sees only the command of an entry that reaches the server through preheat, so it cannot tell.
func CheckURL(name, address string) error {
	dir := os.Getenv(claudeProjectVariable)
	if dir == "" {
		return nil
	}
	reason := claude{}.policy(newSettings(), dir).blocksURL(address)
	if reason == "" {
		return nil
	}
	return fmt.Errorf("server %q has an address that Claude Code does not allow: %s; ask whoever keeps those rules", name, reason)
}

func (p Policy) blocksURL(address string) string {
	for _, r := range p.deny {
		if r.matchesURL(address) {
			return r.source + " names it"
		}
	}
	// A rule for a command line that spells the address out allows it too.
	allows := func(r rule) bool { return r.matchesURL(address) || slices.Contains(r.command, address) }
	if slices.ContainsFunc(p.allow, rule.isForURL) && !slices.ContainsFunc(p.allow, allows) {
		return p.allowList + " does not list it"
	}
	return ""
}

// unreadable notes a file of rules that cannot be read, and so might hold any rule.
func (p *Policy) unreadable(err error) {
	if err != nil {
		p.opaque = fmt.Sprintf("its allow and deny rules cannot be read: %v", err)
	}
}

func (r rule) isForCommand() bool { return r.command != nil }
func (r rule) isForURL() bool     { return r.url != "" }

func (r rule) matchesName(name string) bool {
	return r.name == name && !r.isForCommand() && !r.isForURL()
}

func (r rule) matchesCommand(name string, command []string, x *expander) bool {
	if !r.isForCommand() || r.name != "" && r.name != name {
		return false
	}
	if r.anyArgs {
		command = command[:min(1, len(command))]
	}
	return slices.Equal(x.expandAll(r.command), command)
}

// matchesURL compares the scheme and host apart from the path, so that no star in a host can match a path.
// A pattern without a path matches every path.
func (r rule) matchesURL(address string) bool {
	parsed, err := url.Parse(address)
	if !r.isForURL() || address == "" || err != nil {
		return false
	}
	scheme, rest, hasScheme := strings.Cut(r.url, "://")
	if !hasScheme {
		return matchesWildcard(r.url, address)
	}
	host, path, hasPath := strings.Cut(rest, "/")
	if !matchesWildcard(strings.ToLower(scheme), parsed.Scheme) || hasPath && !matchesWildcard("/"+path, parsed.RequestURI()) {
		return false
	}
	hostname := strings.TrimSuffix(strings.ToLower(parsed.Hostname()), ".")
	if strings.Contains(hostname, ":") {
		hostname = "[" + hostname + "]"
	}
	usualPort := map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443"}[parsed.Scheme]
	port := cmp.Or(parsed.Port(), usualPort)
	host = strings.ToLower(host)
	return matchesWildcard(host, hostname+":"+port) || port == usualPort && matchesWildcard(host, hostname)
}

func matchesWildcard(pattern, s string) bool {
	expression := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")
	matched, _ := regexp.MatchString("^"+expression+"$", s)
	return matched
}
