package config

import (
	"os"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// knownProjects returns the folders that the client has a record of, trusted or not.
func (c *Client) knownProjects(s *settings) []string {
	keeper, keepsRecord := c.behaviour().(trustKeeper)
	if !keepsRecord {
		return nil
	}
	var folders []string
	for _, folder := range keeper.recordedFolders(s).Members() {
		folders = append(folders, folder.Name)
	}
	return folders
}

// KnownProjectFiles returns the paths of the client's config files in the projects that it has a record of.
func (c *Client) KnownProjectFiles() []string {
	var paths []string
	for _, project := range c.knownProjects(newSettings()) {
		for _, pattern := range c.project {
			paths = append(paths, glob(project, pattern)...)
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !exists(path) })
}

// PrefixObstacle returns what in Claude Code's settings speaks against a shell prefix at path, or "".
func (c *Client) PrefixObstacle(path string) string {
	s := newSettings()
	managed := claudeManagedSettings(s)
	for _, source := range append(managed, s.source(ClaudeSettings())) {
		if source.root.Get("env", c.ShellPrefix) != nil {
			return source.name + " sets " + c.ShellPrefix + ", which replaces any that the shell exports"
		}
	}
	for _, source := range managed {
		if sandboxRules(source.root).Get("allowManagedReadPathsOnly").Is(true) && c.SandboxHides(path) {
			return "the sandbox hides the shell prefix from Bash calls, and " + source.name + " allows no exception"
		}
	}
	return ""
}

// SandboxHides reports whether Claude Code's sandbox denies reading path in any project that it knows.
func (c *Client) SandboxHides(path string) bool {
	s := newSettings()
	sources := append(claudeManagedSettings(s), s.source(ClaudeSettings()))
	here, _ := os.Getwd()
	for _, project := range append(c.knownProjects(s), here) {
		for _, file := range claudeProjectSettings(project) {
			sources = append(sources, s.source(file))
		}
	}
	hides := func(denied string) bool {
		folder, _, _ := strings.Cut(denied, "*") // a pattern may match anything that starts as it does
		return within(path, expandHome(folder))
	}
	return slices.ContainsFunc(sources, func(source settingsSource) bool {
		return slices.ContainsFunc(sandboxRules(source.root).Get("denyRead").Texts(), hides)
	})
}

func sandboxRules(settings *document.Node) *document.Node {
	return settings.Get("sandbox", "filesystem")
}
