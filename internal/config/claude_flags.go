package config

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// claudeFlags are those of Claude Code's arguments that decide which servers it starts.
type claudeFlags struct {
	configs    []string // each is a file, or JSON
	pluginDirs []string
	sources    []string // the scopes that it reads, or nil for all
	strict     bool     // it uses only configs
	headless   bool     // it cannot ask, and so starts a project's servers unapproved
}

func parseClaudeFlags(args []string) claudeFlags {
	var flags claudeFlags
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		values := []string{value}
		if !joined {
			values = wordsBeforeFlag(args[i+1:])
		}
		first := values[:min(1, len(values))]
		switch name {
		case "--":
			return flags
		case "--mcp-config":
			flags.configs = append(flags.configs, values...)
		case "--plugin-dir":
			flags.pluginDirs = append(flags.pluginDirs, first...)
		case "--setting-sources":
			flags.sources = strings.Split(strings.Join(first, ""), ",")
		case "--strict-mcp-config", "--bare":
			flags.strict = true
		case "-p", "--print", "--input-format", "--output-format": // the Agent SDK gives only the last two
			flags.headless = true
		}
	}
	return flags
}

func wordsBeforeFlag(args []string) []string {
	end := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") })
	if end < 0 {
		return args
	}
	return args[:end]
}

// loads reports whether the entries and settings of a scope are read. Those settings decide on plugins.
func (f claudeFlags) loads(scope Scope) bool {
	return f.sources == nil || scope == Plugin || slices.Contains(f.sources, scope.String())
}

// settings returns a reader to which the settings that the flags leave out seem absent.
func (f claudeFlags) settings(dir string) *settings {
	s := newSettings()
	if !f.loads(User) {
		s.ignore(ClaudeSettings())
	}
	for _, path := range claudeProjectSettings(dir) {
		scope := Project
		if strings.HasSuffix(path, ".local.json") {
			scope = Local
		}
		if !f.loads(scope) {
			s.ignore(path)
		}
	}
	return s
}

// claudeExtraFiles reads the servers that Claude Code's arguments and the organisation add to a session in dir.
func claudeExtraFiles(client *Client, s *settings, dir string, flags claudeFlags) []*File {
	var files []*File
	managed := filepath.Join(claudeManagedFolder(s), "managed-mcp.json")
	// Of two servers with one name the first counts here, and the later argument does for Claude Code.
	for _, config := range slices.Backward(append(slices.Clone(flags.configs), managed)) {
		file := File{Path: absolute(config, dir), Client: client, Scope: Elsewhere, settings: s}
		if !strings.HasPrefix(strings.TrimSpace(config), "{") {
			files = append(files, file.read())
			continue
		}
		file.Path = "--mcp-config"
		doc, err := document.Parse([]byte(config), document.JSON)
		if err == nil {
			files = append(files, file.With(doc))
		}
	}
	var plugins []plugin
	for _, root := range flags.pluginDirs {
		root = absolute(root, dir)
		name := pluginName(s, root, claudeManifest)
		plugins = append(plugins, claude{}.pluginAt(s, name+"@inline", root))
	}
	return append(files, client.readPlugins(plugins, s)...)
}
