package config

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	claudeHome  = "${CLAUDE_CONFIG_DIR:-~/.claude}"
	claudeState = "${CLAUDE_CONFIG_DIR:-~}/.claude.json" // the user's servers, and what it knows of each project

	claudeManifest        = ".claude-plugin/plugin.json"
	claudeProjectVariable = "CLAUDE_PROJECT_DIR"
)

// claude is the behaviour of Claude Code.
type claude struct{ standard }

// ClaudeSettings returns the path of the user's Claude Code settings, or "" if no home folder is known.
func ClaudeSettings() string { return locateOne(claudeHome + "/settings.json") }

// claudeProjectSettings returns the paths of the project settings that hold in dir, the weaker first.
// The shared file is the working folder's own, while the user's local one also comes from the main checkout.
func claudeProjectSettings(dir string) []string {
	return slices.Compact([]string{
		filepath.Join(dir, ".claude", "settings.json"),
		filepath.Join(server.Project(dir), ".claude", "settings.local.json"),
		filepath.Join(dir, ".claude", "settings.local.json"),
	})
}

// setting returns the values that a key has in the settings that hold in dir, the weakest first. A project's
// settings count only once it is trusted, since they can set variables that make any server run a stranger's code.
func (c claude) setting(s *settings, dir, key string) []*document.Node {
	values := []*document.Node{s.root(ClaudeSettings()).Get(key)}
	for _, path := range claudeProjectSettings(dir) {
		if value := s.root(path).Get(key); value != nil && c.trusts(s, dir) {
			values = append(values, value)
		}
	}
	for _, managed := range claudeManagedSettings(s) {
		values = append(values, managed.root.Get(key))
	}
	return values
}

// mergedSetting returns a map from the settings that hold in dir.
func (c claude) mergedSetting(s *settings, dir, key string) *document.Node {
	var merged *document.Node
	for _, value := range c.setting(s, dir, key) {
		merged = document.Overlay(merged, value)
	}
	return merged
}

// projectList returns a list of server names from the settings, and from what Claude Code has recorded of the project.
func (c claude) projectList(s *settings, dir, key string) []string {
	return s.list(key, dir, func() []string {
		var names []string
		for _, value := range c.setting(s, dir, key) {
			names = append(names, value.Texts()...)
		}
		for _, project := range projectKeys(dir) {
			names = append(names, s.at(claudeState).Get("projects", filepath.ToSlash(project), key).Texts()...)
		}
		return names
	})
}

func (c claude) switchedOff(e Entry) bool {
	switch e.Scope {
	case Local:
		return e.switchedOffIn([]string{e.Project})
	case Project:
		return slices.Contains(c.refused(e.File.settings, e.folder()), e.Name)
	default:
		return false
	}
}

// refused returns the servers of a project's file that have been turned down or switched off in dir.
func (c claude) refused(s *settings, dir string) []string {
	return s.list("refused", dir, func() []string {
		refused := slices.Concat(c.projectList(s, dir, "disabledMcpjsonServers"), c.projectList(s, dir, "disabledMcpServers"))
		for _, path := range claudeProjectSettings(dir) { // even an untrusted project may turn a server down
			refused = append(refused, s.root(path).Get("disabledMcpjsonServers").Texts()...)
		}
		return refused
	})
}

// awaitsApproval reports whether Claude Code's terminal UI would ask before it starts a project's server.
func awaitsApproval(e Entry) bool {
	c, isClaude := e.Client.behaviour().(claude)
	if !isClaude || e.Scope != Project {
		return false
	}
	s := e.File.settings
	approvesAll := c.mergedSetting(s, e.folder(), "enableAllProjectMcpServers").Is(true)
	return !approvesAll && !slices.Contains(c.projectList(s, e.folder(), "enabledMcpjsonServers"), e.Name)
}

// trusts follows Claude Code, for which trust in a folder extends to those below it, but not into a repository.
func (claude) trusts(s *settings, dir string) bool {
	limit := wholeDisk
	if exists(filepath.Join(RepositoryRoot(dir), ".git")) {
		limit = repository
	}
	folders := append(foldersAbove(dir, limit), resolved(dir), server.Project(dir))
	return slices.ContainsFunc(folders, func(folder string) bool {
		return s.at(claudeState).Get("projects", filepath.ToSlash(folder), "hasTrustDialogAccepted").Is(true)
	})
}

func (claude) recordedFolders(s *settings) *document.Node { return s.at(claudeState).Get("projects") }

func (c claude) environment(s *settings, dir string) []string {
	var env []string
	for _, variable := range c.mergedSetting(s, dir, "env").Members() {
		env = append(env, variable.Name+"="+variable.Text())
	}
	return env
}

func (claude) serverEnvironment(e Entry) []string {
	env := []string{claudeProjectVariable + "=" + e.folder()}
	if plugin := e.File.plugin; plugin != nil {
		given := plugin.variables(e.folder())
		env = append(env, "CLAUDE_PLUGIN_ROOT="+given["CLAUDE_PLUGIN_ROOT"], "CLAUDE_PLUGIN_DATA="+given["CLAUDE_PLUGIN_DATA"])
	}
	if e.keys.Get("headersHelper") != nil {
		env = append(env, "CLAUDE_CODE_MCP_SERVER_NAME="+e.ClientName(), "CLAUDE_CODE_MCP_SERVER_URL="+newExpander(e).expand(e.URL))
	}
	return env
}

func (c claude) plugins(s *settings, dir string) []plugin {
	var plugins []plugin
	for _, switched := range c.mergedSetting(s, dir, "enabledPlugins").Members() {
		if !switched.Is(true) {
			continue
		}
		if root := claudePluginRoot(s, switched.Name, dir); root != "" {
			plugins = append(plugins, c.pluginAt(s, switched.Name, root))
		}
	}
	return plugins
}

// claudePluginRoot returns the folder from which a plugin runs in dir, or "" if it is not installed there.
func claudePluginRoot(s *settings, id, dir string) string {
	installed := s.at(claudeHome+"/plugins/installed_plugins.json").Get("plugins", id)
	var chosen *document.Node
	for _, record := range append(installed.Items(), installed) { // an older format has one record, not a list
		project := record.Get("projectPath").Text()
		if project != "" && slices.Contains(projectKeys(dir), filepath.Clean(project)) {
			chosen = record
			break
		}
		if project == "" && record.Get("installPath") != nil {
			chosen = record
		}
	}
	// A marketplace that is a folder on this machine is used in place, not through the copy.
	_, marketplace, _ := strings.Cut(id, "@")
	source := s.at(claudeHome+"/plugins/known_marketplaces.json").Get(marketplace, "source")
	relative := chosen.Get("entryDeclarations", "relativeSource").Text()
	if source.Get("source").Text() == "directory" && relative != "" {
		return filepath.Join(source.Get("path").Text(), relative)
	}
	return chosen.Get("installPath").Text()
}

func (c claude) pluginAt(s *settings, id, root string) plugin {
	name, _, _ := strings.Cut(id, "@")
	variables := func(workDir string) map[string]string {
		given := map[string]string{
			"CLAUDE_PLUGIN_ROOT":  root,
			"CLAUDE_PLUGIN_DATA":  filepath.Join(locateOne(claudeHome+"/plugins/data"), text.Identifier(strings.ReplaceAll(id, "@", "-"))),
			claudeProjectVariable: workDir,
		}
		chosen := c.mergedSetting(s, workDir, "pluginConfigs").Get(id, "options")
		for _, option := range s.root(filepath.Join(root, claudeManifest)).Get("userConfig").Members() {
			if value := cmp.Or(chosen.Get(option.Name), option.Get("default")); value != nil {
				given["user_config."+option.Name] = value.Text()
			}
		}
		return given
	}
	return plugin{
		name: name, root: root, manifest: claudeManifest,
		serverPrefix: "plugin:" + name + ":", readsDefault: true, yields: true, variables: variables,
	}
}
