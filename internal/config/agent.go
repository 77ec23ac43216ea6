package config

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/text"
)

// AgentServers reads an agent's or a skill's definition and returns, sorted, the servers that it needs.
// Those that it defines itself are in inline too. Configured names the servers that exist beside it,
// which is what an agent that inherits or uses a wildcard gets. An agent inside opencode's config
// is given as FILE#NAME.
func AgentServers(path string, configured []string) (need []string, inline []Entry, err error) {
	path, err = filepath.Abs(expandHome(path))
	if err != nil {
		return nil, nil, err
	}
	path, member := cutAgentName(path)
	doc, err := readAgent(path)
	if err != nil {
		return nil, nil, err
	}
	root := doc.Root
	if agents := root.Get("agent"); member != "" || agents.Kind() == document.Map {
		root = agents.Get(member)
		if root == nil {
			return nil, nil, fmt.Errorf("%s: give one of its agents as FILE#NAME", path)
		}
	}
	if root.Kind() != document.Map {
		return nil, nil, fmt.Errorf("%s: this is no agent definition: it has no front matter or keys", path)
	}

	file := &File{Path: path, Client: &unknown, Guessed: true, Scope: Elsewhere, Document: doc, settings: newSettings()}
	need = file.addAgentServers(root.First("mcpServers", "mcp_servers", "mcp-servers"))
	a := agent{root, slices.Concat(configured, need)}
	need = append(need, a.named()...)
	if member != "" || a.inherits(path) {
		need = append(need, configured...)
	}
	need = slices.DeleteFunc(need, func(name string) bool {
		return a.denies(name) || slices.ContainsFunc(file.Entries, func(e Entry) bool { return e.Name == name && e.Disabled })
	})
	slices.Sort(need)
	need = slices.Compact(need)
	inline = slices.DeleteFunc(file.Entries, func(e Entry) bool { return !slices.Contains(need, e.Name) })
	return need, inline, nil
}

// cutAgentName splits FILE#NAME. Only a JSON file can hold several agents, so a # in any other path is part of it.
func cutAgentName(path string) (file, name string) {
	i := strings.LastIndex(path, "#")
	if i < 0 || !strings.HasPrefix(filepath.Ext(path[:i]), ".json") {
		return path, ""
	}
	return path[:i], path[i+1:]
}

// addAgentServers adds the entries that an agent defines itself, and returns the names of all servers that it lists.
func (f *File) addAgentServers(servers *document.Node) (names []string) {
	f.addEntries(servers, Elsewhere, "")
	f.Entries = slices.DeleteFunc(f.Entries, func(e Entry) bool { return e.Name == "" || e.Node.Len() == 0 })
	for _, item := range servers.Items() { // an item may also be a name, or a map from a name to an entry
		if item.Kind() == document.String {
			names = append(names, item.Text())
		} else if item.Get("name") == nil {
			f.addEntries(item, Elsewhere, "")
		}
	}
	for _, item := range append(servers.Members(), servers.Items()...) { // it counts even if it holds only a name or a switch
		if name := cmp.Or(item.Name, item.Get("name").Text()); name != "" && !item.Get("enabled").Is(false) {
			names = append(names, name)
		}
	}
	for _, e := range f.Entries {
		names = append(names, e.Name)
	}
	return names
}

// readAgent parses a definition. Of a Markdown file only the front matter counts.
func readAgent(path string) (*document.Document, error) {
	if !strings.EqualFold(filepath.Ext(path), ".md") {
		return ReadDocument(path, document.YAML)
	}
	markdown, err := readText(path)
	if err != nil {
		return nil, err
	}
	doc, err := document.Parse(frontMatter(markdown), document.YAML)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return doc, nil
}

// An agent is a definition, with the names of all servers that it could mean.
type agent struct {
	*document.Node
	known []string
}

// inherits reports whether the agent gets every configured server without naming one.
func (a agent) inherits(path string) bool {
	if inherit := a.Get("inheritMcp"); inherit != nil {
		return inherit.Is(true)
	}
	// Only the Markdown agents of Claude Code, Gemini CLI, Copilot and opencode inherit by default.
	antigravity := folderBefore(path, ".agents/agents/*") != ""
	skill := a.Get("allowed-tools") != nil || strings.EqualFold(filepath.Base(path), "SKILL.md")
	tools := a.Get("tools").Kind()
	return strings.EqualFold(filepath.Ext(path), ".md") && !antigravity && !skill && (tools == document.Null || tools == document.Map)
}

// named returns the servers that the agent's tools belong to.
func (a agent) named() []string {
	var servers []string
	for _, tool := range append(words(a.Get("tools")), words(a.Get("allowed-tools"))...) {
		servers = append(servers, a.owners(tool)...)
	}
	for _, dependency := range a.Get("dependencies", "tools").Items() { // a Codex skill
		if dependency.Get("type").Text() == "mcp" {
			servers = append(servers, dependency.Get("value").Text())
		}
	}
	return servers
}

// owners returns the servers that one item of a list of tools stands for, in any client's spelling.
func (a agent) owners(tool string) []string {
	switch {
	case tool == "*" && a.First("includeMcpJson", "useLegacyMcpJson").Is(false):
		return nil
	case tool == "*" || tool == "mcp_*" || tool == "mcp__*":
		return a.known
	case strings.HasPrefix(tool, "mcp__plugin_"): // a plugin brings its own server, which no config lists
		return a.longestOwner(tool, "mcp__", "__")
	case strings.HasPrefix(tool, "mcp__"):
		server, _, _ := strings.Cut(tool[len("mcp__"):], "__")
		return orElse(a.longestOwner(tool, "mcp__", "__"), server)
	case strings.HasPrefix(tool, "mcp_"):
		server, _, _ := strings.Cut(tool[len("mcp_"):], "_")
		if whole, found := strings.CutSuffix(tool[len("mcp_"):], "_*"); found {
			server = whole
		}
		return orElse(a.longestOwner(tool, "mcp_", "_"), server)
	case strings.HasPrefix(tool, "@") && !strings.HasPrefix(tool, "@builtin"):
		server, _, _ := strings.Cut(tool[1:], "/")
		return orElse(a.longestOwner(tool, "@", "/"), server)
	}
	if slices.Contains(a.known, tool) && strings.Contains(tool, "/") {
		return []string{tool}
	}
	server := tool[:max(strings.LastIndex(tool, "/"), 0)]
	builtIn := slices.Contains([]string{"", "@builtin", "agent", "browser", "edit", "execute", "read", "search", "todo", "vscode", "web"}, server)
	extension := strings.Contains(server, ".") && !strings.Contains(server, "/") // publisher.name
	if (builtIn || extension) && !slices.Contains(a.known, server) {
		return nil
	}
	return []string{server}
}

// longestOwner returns the known server whose name, as written or as clients clean it, follows prefix in tool.
func (a agent) longestOwner(tool, prefix, separator string) []string {
	var owner []string
	for _, server := range a.known {
		fits := func(name string) bool { return strings.HasPrefix(tool+separator, prefix+name+separator) }
		if (fits(server) || fits(text.Identifier(server))) && (owner == nil || len(server) > len(owner[0])) {
			owner = []string{server}
		}
	}
	return owner
}

func orElse(found []string, fallback string) []string {
	if found == nil {
		return []string{fallback}
	}
	return found
}

// denies reports whether the agent is refused all of a server's tools.
func (a agent) denies(server string) bool {
	name := text.Identifier(server)
	for _, tool := range words(a.Get("disallowedTools")) {
		if tool == "mcp__*" || strings.TrimSuffix(tool, "__*") == "mcp__"+name {
			return true
		}
	}
	var denied bool // opencode has globs, of which the last that matches counts
	for _, rule := range append(a.Get("tools").Members(), a.Get("permission").Members()...) {
		refuses := rule.Is(false) || rule.Text() == "deny"
		coversAll, _ := path.Match(rule.Name, name+"_\x00") // only a star can match this character
		if coversAll {
			denied = refuses
		} else if strings.HasPrefix(rule.Name, name+"_") && !refuses {
			denied = false
		}
	}
	return denied
}

// words reads a list, or a string whose items are set apart by commas or spaces. It drops the
// patterns in parentheses, as in Bash(git add a/b).
func words(list *document.Node) []string {
	var depth int
	outside := func(r rune) rune {
		switch {
		case r == '(':
			depth++
		case r == ')':
			depth = max(depth-1, 0)
		case depth == 0:
			return r
		}
		return -1
	}
	items := strings.FieldsFunc(strings.Map(outside, list.Text()), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for _, item := range list.Texts() {
		items = append(items, strings.TrimSpace(strings.Map(outside, item)))
	}
	return items
}
