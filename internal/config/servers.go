package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
)

// Servers turns entries into servers with unique names. A server that several clients share is
// there once, and one whose entry makes no sense is there as Broken.
func Servers(entries []Entry) []server.Spec {
	var servers []server.Spec
	seen, taken := map[string]bool{}, map[string]bool{}
	for _, entry := range entries {
		server, err := entry.Server()
		if server.Name, server.Broken = entry.Name, err; seen[server.ID()] {
			continue
		}
		seen[server.ID()] = true
		for n := 2; taken[server.Name]; n++ {
			server.Name = entry.Name + "-" + strconv.Itoa(n)
		}
		taken[server.Name] = true
		servers = append(servers, server)
	}
	return servers
}

// ServesItself reports whether the entry is a gateway over the file that it stands in.
func (e Entry) ServesItself() bool {
	server, err := e.Server()
	if err != nil || !IsGateway(server.Command) {
		return false
	}
	configs := configsOf(server.Command)
	return configs == nil && e.Scope != Elsewhere || slices.ContainsFunc(configs, func(path string) bool {
		return sameFile(absolute(path, server.Dir), e.File.Path)
	})
}

// configsOf returns the files that a gateway's command line names.
func configsOf(argv []string) (paths []string) {
	for i, arg := range argv {
		flag, value, joined := strings.Cut(arg, "=")
		switch {
		case flag != "-c" && flag != "--config":
		case joined:
			paths = append(paths, value)
		case i+1 < len(argv):
			paths = append(paths, argv[i+1])
		}
	}
	return paths
}
