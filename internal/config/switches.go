package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// ClaudeSettings returns the path of the user's Claude Code settings, or "" if no home folder is known.
func ClaudeSettings() string { return locateOne("${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json") }

func locateOne(pattern string) string { return strings.Join(locate(pattern), "") }

// settingsIn returns the paths of Claude Code's settings for one project.
func settingsIn(project string) []string {
	return []string{filepath.Join(project, ".claude", "settings.json"), filepath.Join(project, ".claude", "settings.local.json")}
}

// rootOf reads a JSON file that only qualifies a config. One that is absent or broken says nothing, as to its client.
func rootOf(path string) *document.Node {
	doc, err := ReadDocument(path, document.JSON)
	if err != nil {
		return nil
	}
	return doc.Root
}

// applySwitches disables the entries that are switched off from outside themselves.
func (f *File) applySwitches() {
	root := f.Document.Root
	peers := slices.DeleteFunc(slices.Clone(f.over), func(o *File) bool { return o.Scope != f.Scope })
	off := func(Entry) bool { return false }
	switch f.Client.ID {
	case gemini:
		allowed, excluded := root.Get("mcp", "allowed").Texts(), root.Get("mcp", "excluded").Texts()
		toggles := rootOf(locateOne("${GEMINI_CLI_HOME:-~}/.gemini/mcp-server-enablement.json"))
		off = func(e Entry) bool {
			return slices.Contains(excluded, e.Name) || allowed != nil && !slices.Contains(allowed, e.Name) ||
				toggles.Get(strings.ToLower(e.Name), "enabled").Is(false)
		}
	case ClaudeCode:
		refused := f.refusedInProject()
		off = func(e Entry) bool { return slices.Contains(refused, e.Name) }
	}
	for i, e := range f.Entries {
		f.Entries[i].Disabled = e.offUnder(peers) || off(e)
	}
}

// stack tells each of a layered client's files, in the order of [Find], which others are merged over it.
func stack(files []*File) {
	var over []*File
	for _, scope := range []Scope{Project, User} {
		for i, f := range files {
			if f.Scope == scope && f.Err == nil {
				f.over = slices.Clip(over)
				files[i], over = f.With(f.Document), append(over, f)
			}
		}
	}
}

// offUnder reports whether the entry is switched off once files are merged over it.
func (e Entry) offUnder(files []*File) bool {
	for _, f := range files {
		if toggle := f.Client.servers(f.Document.Root).Get(e.Name).First("enabled", "disabled"); toggle != nil {
			return toggle.Is(toggle.Name == "disabled")
		}
	}
	return e.Disabled
}

// refusedInProject returns the servers of a project's .mcp.json that the user has turned down.
func (f *File) refusedInProject() []string {
	if f.Scope != Project {
		return nil
	}
	state := rootOf(locateOne(f.Client.user[0])).Get("projects", filepath.ToSlash(f.dir))
	refused := slices.Concat(state.Get("disabledMcpjsonServers").Texts(), state.Get("disabledMcpServers").Texts())
	for _, path := range append(settingsIn(f.dir), ClaudeSettings()) {
		refused = append(refused, rootOf(path).Get("disabledMcpjsonServers").Texts()...)
	}
	return refused
}

// offIn reports whether Claude Code has the entry switched off in one project.
func (e Entry) offIn(project string) bool {
	return switchesOff(e.File.Document.Root.Get("projects", filepath.ToSlash(project)), e.Name)
}

func switchesOff(project *document.Node, server string) bool {
	return slices.Contains(project.Get("disabledMcpServers").Texts(), server)
}
