package demo

import (
	"os"
	"path/filepath"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A RealServer is a much used server from npm, with a call that changes nothing outside it.
type RealServer struct {
	Name, Package, Program string
	Args                   []string
	Tool, Arguments        string
	Answer                 string // a part of the call's result
}

// RealServers returns the four servers of the demo and the benchmark. The first serves the files in dir.
func RealServers(dir string) []RealServer {
	const thought = `{"thought":"boil","nextThoughtNeeded":false,"thoughtNumber":1,"totalThoughts":1}`
	return []RealServer{
		{
			Name: "filesystem", Package: "@modelcontextprotocol/server-filesystem", Program: "mcp-server-filesystem", Args: []string{dir},
			Tool: "list_allowed_directories", Arguments: "{}", Answer: "Allowed directories",
		},
		{
			Name: "memory", Package: "@modelcontextprotocol/server-memory", Program: "mcp-server-memory",
			Tool: "read_graph", Arguments: "{}", Answer: "entities",
		},
		{
			Name: "thinking", Package: "@modelcontextprotocol/server-sequential-thinking", Program: "mcp-server-sequential-thinking",
			Tool: "sequentialthinking", Arguments: thought, Answer: "thoughtHistoryLength",
		},
		// Any call would start a browser, so it is given none. Its complaint shows that the call has arrived.
		{
			Name: "playwright", Package: "@playwright/mcp", Program: "playwright-mcp",
			Args: []string{"--executable-path", filepath.Join(dir, "no-browser")},
			Tool: "browser_close", Arguments: "{}", Answer: "no-browser",
		},
	}
}

// Command returns the server's line as users write it.
func (s RealServer) Command() []string { return append([]string{"npx", "-y", s.Package}, s.Args...) }

// OnRealServers returns the options of a demo on [RealServers]. npm downloads them into dir, which is also where they run.
func OnRealServers(binary, dir string) Options {
	servers := RealServers(dir)
	called := servers[0]
	o := Options{Binary: binary, Call: &Call{Server: called.Name, Tool: called.Tool, Arguments: jsonrpc.Value(called.Arguments)}}
	env := append(os.Environ(), "npm_config_cache="+filepath.Join(dir, ".npm"))
	for _, s := range servers {
		o.Servers = append(o.Servers, server.Spec{Name: s.Name, Command: s.Command(), Dir: dir, Env: env})
	}
	return o
}
