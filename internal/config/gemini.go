package config

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

const geminiHome = "${GEMINI_CLI_HOME:-~}/.gemini"

// gemini is the behaviour of Gemini CLI.
type gemini struct{ standard }

// settings returns the user's settings, with the project's over them if that is trusted.
func (g gemini) settings(s *settings, dir string) *document.Node {
	user := s.at(geminiHome + "/settings.json")
	project := s.root(filepath.Join(dir, ".gemini", "settings.json"))
	if project == nil || !g.trusts(s, dir) {
		return user
	}
	return document.Overlay(user, project)
}

func (gemini) switchedOff(e Entry) bool {
	s := e.File.settings
	policy := e.File.root().Get("mcp")
	if e.Scope == Plugin {
		policy = s.at(geminiHome + "/settings.json").Get("mcp")
	}
	allowed := policy.Get("allowed").Texts()
	return slices.Contains(policy.Get("excluded").Texts(), e.Name) ||
		allowed != nil && !slices.Contains(allowed, e.Name) ||
		s.at(geminiHome+"/mcp-server-enablement.json").Get(strings.ToLower(e.Name), "enabled").Is(false)
}

// trusts goes by the rule for the nearest folder.
func (g gemini) trusts(s *settings, dir string) bool {
	if s.at(geminiHome+"/settings.json").Get("security", "folderTrust", "enabled").Is(false) {
		return true
	}
	var nearest *document.Node
	for _, rule := range g.recordedFolders(s).Members() {
		folder := rule.Name
		if rule.Text() == "TRUST_PARENT" {
			folder = filepath.Dir(folder)
		}
		if within(dir, folder) && (nearest == nil || len(rule.Name) > len(nearest.Name)) {
			nearest = rule
		}
	}
	return strings.HasPrefix(nearest.Text(), "TRUST_")
}

func (gemini) recordedFolders(s *settings) *document.Node {
	return s.at(geminiHome + "/trustedFolders.json")
}

// environment reads the first env file that Gemini CLI finds. A variable that is already set keeps its value.
func (g gemini) environment(s *settings, dir string) []string {
	var folders []string
	if g.trusts(s, dir) {
		folders = foldersAbove(dir, wholeDisk)
	}
	for _, folder := range append(folders, filepath.Dir(locateOne(geminiHome))) {
		for _, path := range []string{filepath.Join(folder, ".gemini", ".env"), filepath.Join(folder, ".env")} {
			if exists(path) {
				env, _ := readEnvFile(path) // a file that is meant for another program is no fault of an entry
				return slices.DeleteFunc(env, isSet)
			}
		}
	}
	return nil
}

// isSet reports whether this process has the variable that a KEY=value pair names.
func isSet(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	_, set := os.LookupEnv(name)
	return set
}

func (g gemini) confines(e Entry) string {
	settings := document.Overlay(g.settings(e.File.settings, e.folder()), e.File.root())
	setting := settings.Get("tools", "sandbox")
	variable, _ := newExpander(e).lookup("GEMINI_SANDBOX")
	sandbox := cmp.Or(variable, setting.Text(), setting.Get("enabled").Text())
	switch {
	case sandbox == "" && setting.Len() > 0, !slices.Contains([]string{"", "0", "false"}, strings.ToLower(sandbox)):
		return sandboxed
	case runtime.GOOS == "windows" && isForeignScript(e.program()):
		return "its command is a script, which Gemini CLI runs on Windows in a way of its own"
	}
	return ""
}

// isForeignScript reports whether a command names a file that Windows cannot start by itself.
func isForeignScript(command string) bool {
	return !slices.Contains([]string{"", ".exe", ".com", ".cmd", ".bat"}, strings.ToLower(filepath.Ext(command)))
}

func (g gemini) plugins(s *settings, dir string) []plugin {
	var plugins []plugin
	for _, manifest := range locate(geminiHome + "/extensions/*/" + geminiManifest) {
		plugins = g.appendEnabled(plugins, s, filepath.Dir(manifest), dir)
	}
	for _, path := range locate(geminiHome + "/extensions/*/.gemini-extension-install.json") {
		if record := s.root(path); record.Get("type").Text() == "link" {
			plugins = g.appendEnabled(plugins, s, record.Get("source").Text(), dir)
		}
	}
	return plugins
}

const geminiManifest = "gemini-extension.json"

// appendEnabled adds the extension in root, unless the last rule that covers dir switches it off.
func (g gemini) appendEnabled(plugins []plugin, s *settings, root, dir string) []plugin {
	name := pluginName(s, root, geminiManifest)
	enabled := true
	for _, rule := range s.at(geminiHome+"/extensions/extension-enablement.json").Get(name, "overrides").Texts() {
		pattern, disables := strings.CutPrefix(rule, "!")
		if matchesWildcard(pattern, "/"+strings.Trim(filepath.ToSlash(dir), "/")+"/") {
			enabled = !disables
		}
	}
	if !enabled {
		return plugins
	}
	return append(plugins, g.pluginAt(s, name, root))
}

func (gemini) pluginAt(s *settings, name, root string) plugin {
	separator := string(filepath.Separator)
	return plugin{
		name: name, root: root, manifest: geminiManifest,
		adjustments: s.at(geminiHome + "/settings.json").Get("mcpServers"),
		variables: func(workDir string) map[string]string {
			return map[string]string{"extensionPath": root, "workspacePath": workDir, "/": separator, "pathSeparator": separator}
		},
	}
}
