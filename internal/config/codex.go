package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/server"
)

const (
	codexHome   = "${CODEX_HOME:-~/.codex}"
	codexConfig = codexHome + "/config.toml"
)

// codex is the behaviour of Codex.
type codex struct{ standard }

// trusts goes by the nearest folder of which Codex has a record. A worktree counts as its main checkout.
func (codex) trusts(s *settings, dir string) bool {
	for _, folder := range append(foldersAbove(dir, repository), resolved(dir), server.Project(dir)) {
		if level := s.at(codexConfig).Get("projects", folder, "trust_level"); level != nil {
			return level.Text() == "trusted"
		}
	}
	return false
}

func (codex) recordedFolders(s *settings) *document.Node { return s.at(codexConfig).Get("projects") }

func (codex) confines(e Entry) string {
	if id := e.keys.Get("environment_id").Text(); id != "" && id != "local" {
		return "it is started in another environment, where this preheat is not"
	}
	return ""
}

func (c codex) plugins(s *settings, _ string) []plugin {
	var plugins []plugin
	for _, switched := range s.at(codexConfig).Get("plugins").Members() {
		name, marketplace, _ := strings.Cut(switched.Name, "@")
		versions := glob(filepath.Join(locateOne(codexHome+"/plugins/cache"), marketplace, name), "*")
		if len(versions) > 0 && !switched.Get("enabled").Is(false) {
			plugins = append(plugins, c.pluginAt(s, switched.Name, slices.MaxFunc(versions, compareVersionFolders)))
		}
	}
	return plugins
}

// compareVersionFolders orders a plugin's folders by their numbers. The one called "local" wins over all.
func compareVersionFolders(a, b string) int {
	numbers := func(path string) []int {
		if filepath.Base(path) == "local" {
			return []int{1 << 30}
		}
		var parts []int
		for part := range strings.SplitSeq(filepath.Base(path), ".") {
			n, _ := strconv.Atoi(part)
			parts = append(parts, n)
		}
		return parts
	}
	return cmp.Or(slices.Compare(numbers(a), numbers(b)), cmp.Compare(a, b))
}

func (codex) pluginAt(s *settings, id, root string) plugin {
	name, _, _ := strings.Cut(id, "@")
	return plugin{
		name: name, root: root, manifest: ".codex-plugin/plugin.json",
		adjustments: s.at(codexConfig).Get("plugins", id, "mcp_servers"),
	}
}

// policy reads the organisation's requirements, which allow each server by its name together with its command or URL.
func (codex) policy(s *settings, _ string) Policy {
	folder := byOS("/etc/codex", "/etc/codex", os.Getenv("ProgramData")+`\OpenAI\Codex`)
	path := filepath.Join(s.system+folder, "requirements.toml")
	requirements, err := s.load(path)
	var p Policy
	p.unreadable(err)
	allowed := requirements.Get("mcp_servers")
	if allowed == nil {
		return p
	}
	// Its rules for arguments and URLs have forms that are not read here, so no server is taken for blocked.
	p.opaque = path + " allows servers by their command"
	for _, allowedServer := range allowed.Members() {
		command := allowedServer.Get("identity", "command")
		program := cmp.Or(command.Text(), command.Get("executable").Text())
		p.commands = append(p.commands, rule{source: path, name: allowedServer.Name, command: []string{program}, anyArgs: true})
	}
	return p
}
