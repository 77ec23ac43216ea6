package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
)

// Servers turns entries into servers with unique names. A server that several clients share is
// there once. One whose entry makes no sense, or that its client's rules forbid, is there as Broken.
func Servers(entries []Entry) []server.Spec {
	var servers []server.Spec
	indexByID := map[string]int{}
	taken := map[string]bool{}
	for _, entry := range entries {
		spec := serverOf(entry)
		if i, seen := indexByID[spec.ID()]; seen {
			servers[i].Narrow(spec.Offered()) // a tool that one client has switched off stays off
			continue
		}
		indexByID[spec.ID()] = len(servers)
		for n := 2; taken[spec.Name]; n++ {
			spec.Name = entry.Name + "-" + strconv.Itoa(n)
		}
		taken[spec.Name] = true
		servers = append(servers, spec)
	}
	return servers
}

func serverOf(e Entry) server.Spec {
	spec, err := e.Server()
	spec.Name = e.Name
	spec.Broken = err
	if err != nil {
		return spec
	}
	if reason := e.Blocked(); reason != "" {
		spec.Broken = e.errorf("%s does not allow it: %s", e.Client.Name, reason)
	} else if spec.URL != "" {
		spec.Broken = CheckURL(spec.Name, spec.URL)
	}
	return spec
}

// ServesItself reports whether the entry is a gateway over the file that it stands in.
func (e Entry) ServesItself() bool {
	spec, err := e.Server()
	if err != nil || !IsGateway(spec.Command) {
		return false
	}
	configs := configsOf(spec.Command)
	if configs == nil { // then it serves the files in the usual places
		return e.Scope != Elsewhere
	}
	return slices.ContainsFunc(configs, func(path string) bool { return sameFile(absolute(path, spec.Dir), e.File.Path) })
}

// configsOf returns the files that a gateway's command line names.
func configsOf(argv []string) []string {
	var paths []string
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
