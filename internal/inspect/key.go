package inspect

import (
	"fmt"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
)

// Key returns a key that servers share if a trial of one speaks for the other.
func Key(s server.Spec) string {
	remote := fmt.Sprint(s.URL, s.SSE, s.Headers, s.HeadersCommand, s.OAuth)
	parts := []string{remote, s.Home, s.Dir, string(s.Launcher), server.Fingerprint(s.Env)}
	return server.Digest(append(parts, s.Command...)...)
}

// Lane returns a key that servers share if they must not start at the same time. Two launchers
// that fetch one package at once can leave its cache half written, whatever the other arguments.
func Lane(s server.Spec) string {
	if line := launcher.Read(s.Command); line.Package != "" {
		return server.Digest(line.Name, line.Package)
	}
	if s.URL != "" {
		return s.ID()
	}
	return server.Digest(s.Command...)
}
