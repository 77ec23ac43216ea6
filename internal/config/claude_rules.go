package config

import (
	"cmp"
	"path/filepath"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// A settingsSource is one place from which Claude Code takes settings.
type settingsSource struct {
	name string
	root *document.Node
	err  error
}

func (s *settings) source(path string) settingsSource {
	root, err := s.load(path)
	return settingsSource{name: Abbreviate(path), root: root, err: err}
}

func claudeManagedFolder(s *settings) string {
	return s.system + byOS("/etc/claude-code", "/Library/Application Support/ClaudeCode", `C:\Program Files\ClaudeCode`)
}

// claudeManagedSettings returns the settings that an organisation sets, the weakest first: its files on this
// machine, those from device management, and the copy of those that it keeps online.
func claudeManagedSettings(s *settings) []settingsSource {
	folder := claudeManagedFolder(s)
	sources := []settingsSource{s.source(filepath.Join(folder, "managed-settings.json"))}
	for _, path := range glob(folder, "managed-settings.d/*.json") {
		sources = append(sources, s.source(path))
	}
	sources = append(sources, deviceSettings(s)...)
	return append(sources, s.source(locateOne(claudeHome+"/remote-settings.json")))
}

func (claude) policy(s *settings, dir string) Policy {
	var p Policy
	var onlyManagedAllows bool
	for _, source := range claudeManagedSettings(s) {
		p.addClaudeRules(source, true)
		onlyManagedAllows = onlyManagedAllows || source.root.Get("allowManagedMcpServersOnly").Is(true)
	}
	for _, path := range append([]string{ClaudeSettings()}, claudeProjectSettings(dir)...) {
		p.addClaudeRules(s.source(path), !onlyManagedAllows)
	}
	if path := filepath.Join(claudeManagedFolder(s), "managed-mcp.json"); exists(path) {
		p.exclusive = path
	}
	return p
}

func (p *Policy) addClaudeRules(source settingsSource, mayAllow bool) {
	p.unreadable(source.err)
	p.deny = append(p.deny, claudeRules(source, "deniedMcpServers")...)
	if mayAllow && source.root.Get("allowedMcpServers").Kind() == document.List {
		p.allowList = cmp.Or(p.allowList, "allowedMcpServers in "+source.name)
		p.allow = append(p.allow, claudeRules(source, "allowedMcpServers")...)
	}
}

func claudeRules(source settingsSource, key string) []rule {
	var rules []rule
	for _, item := range source.root.Get(key).Items() {
		rules = append(rules, rule{
			source:  key + " in " + source.name,
			name:    item.Get("serverName").Text(),
			command: item.Get("serverCommand").Texts(),
			url:     item.Get("serverUrl").Text(),
		})
	}
	return rules
}

// claudeCommands returns the command lines, besides those in the rules for dir, that Claude Code compares a file's
// entries with. The user's servers run in every project, where that project's rules judge them. And a plugin's
// server is left out if an entry has its command line, so wrapping that entry would have the server run twice.
func claudeCommands(f *File, s *settings, dir string) []rule {
	var rules []rule
	for _, project := range f.root().Get("projects").Members() {
		if !exists(filepath.Join(project.Name, ".claude")) { // most have none, and there may be thousands
			continue
		}
		for _, path := range claudeProjectSettings(project.Name) {
			rules = append(rules, claudeRules(s.source(path), "deniedMcpServers")...)
			rules = append(rules, claudeRules(s.source(path), "allowedMcpServers")...)
		}
	}
	for _, e := range Entries(f.Client.pluginFiles(s, dir)) {
		rules = append(rules, rule{source: "the plugin " + e.Plugin, command: newExpander(e).expandAll(e.Argv)})
	}
	return rules
}
