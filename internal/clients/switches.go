package clients

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/document"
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
	var off func(Entry) bool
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
	default:
		return
	}
	for i, e := range f.Entries {
		f.Entries[i].Disabled = e.Disabled || off(e)
	}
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
