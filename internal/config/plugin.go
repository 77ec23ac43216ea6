package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// A plugin is a folder that brings servers to a client. Gemini CLI calls it an extension.
type plugin struct {
	name     string
	root     string
	manifest string // relative to root

	serverPrefix string         // what the client puts before the names of its servers
	readsDefault bool           // its .mcp.json counts even if the manifest names other servers
	yields       bool           // a server of it is dropped if another has the same command or URL
	adjustments  *document.Node // what the user's settings change in its servers, by name

	// variables returns the names that its files may use for a client that is started in workDir.
	variables func(workDir string) map[string]string
}

// A pluginHost is the behaviour of a client that has plugins.
type pluginHost interface {
	// plugins returns the plugins that are switched on in dir.
	plugins(s *settings, dir string) []plugin
	// pluginAt describes the plugin that root would hold. Its id is NAME or NAME@MARKETPLACE.
	pluginAt(s *settings, id, root string) plugin
}

// Plugins reads the files of the plugins and extensions that are switched on in the working folder,
// for one client or, if that is nil, for all.
func Plugins(only *Client) []*File {
	dir, _ := os.Getwd()
	s := newSettings()
	var files []*File
	for _, client := range clients(only) {
		files = append(files, client.pluginFiles(s, dir)...)
	}
	return files
}

func (c *Client) pluginFiles(s *settings, dir string) []*File {
	host, hasPlugins := c.behaviour().(pluginHost)
	if !hasPlugins {
		return nil
	}
	return c.readPlugins(host.plugins(s, dir), s)
}

func (c *Client) readPlugins(plugins []plugin, s *settings) []*File {
	var files []*File
	for _, p := range plugins {
		path := filepath.Join(p.root, p.manifest)
		if !exists(path) { // a plugin need not have a manifest
			path = filepath.Join(p.root, ".mcp.json")
		}
		if exists(path) {
			files = append(files, File{Path: path, Client: c, Scope: Plugin, plugin: &p, settings: s}.read())
		}
	}
	return files
}

// pluginAround returns the plugin whose manifest is the file at path or lies beside it, or nil.
func (c *Client) pluginAround(path string, s *settings) *plugin {
	host, hasPlugins := c.behaviour().(pluginHost)
	if !hasPlugins {
		return nil
	}
	manifest := host.pluginAt(s, "", "").manifest
	root := folderBefore(path, manifest)
	if root == "" && strings.Contains(filepath.Base(path), "mcp") && exists(filepath.Join(filepath.Dir(path), manifest)) {
		root = filepath.Dir(path)
	}
	if root == "" {
		return nil
	}
	return new(host.pluginAt(s, pluginName(s, root, manifest), root))
}

// pluginName returns the name in a plugin's manifest, or else that of its folder.
func pluginName(s *settings, root, manifest string) string {
	if name := s.root(filepath.Join(root, manifest)).Get("name").Text(); name != "" {
		return name
	}
	return filepath.Base(root)
}

// addPluginEntries reads a plugin's file. A manifest may hold its servers or name files that do,
// and such a file may have them at its top level.
func (f *File) addPluginEntries() {
	servers := f.Document.Root.First("mcpServers", "mcp_servers")
	isManifest := f.Path == filepath.Join(f.plugin.root, f.plugin.manifest)
	if !isManifest {
		if servers == nil {
			servers = f.Document.Root.Without("$schema")
		}
		f.addEntries(servers, Plugin, "")
		return
	}
	sources := servers.Items()
	if servers.Kind() != document.List {
		sources = []*document.Node{servers}
	}
	if (servers == nil || f.plugin.readsDefault) && exists(filepath.Join(f.plugin.root, ".mcp.json")) {
		f.include(".mcp.json")
	}
	for _, source := range sources {
		if source.Kind() == document.Map {
			f.addEntries(source, Plugin, "")
		} else if strings.HasSuffix(source.Text(), ".json") { // any other names a bundle, which only the client can unpack
			f.include(source.Text())
		}
	}
	// Of two servers with one name, the later counts.
	last := map[string]*document.Node{}
	for _, e := range f.Entries {
		last[e.Name] = e.Node
	}
	f.Entries = slices.DeleteFunc(f.Entries, func(e Entry) bool { return last[e.Name] != e.Node })
}

// include adds the entries of a file that a plugin's manifest names.
func (f *File) include(name string) {
	included := *f
	included.Path = absolute(name, f.plugin.root)
	if included.Path == f.Path {
		return
	}
	file := included.read()
	f.Entries = append(f.Entries, file.Entries...)
	if f.Err == nil {
		f.Err = file.Err
	}
}
