// Package server describes one MCP server: how to reach it, its options, its environment and its states.
package server

import (
	"crypto/sha256"
	"encoding/hex"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/preheat-mcp/preheat/internal/secret"
)

// A Spec is all that is needed to start or reach one MCP server. It has a Command or a URL.
type Spec struct {
	Name string

	Command []string
	Dir     string   // the working folder, absolute
	Env     []string // the whole environment, as KEY=value; of duplicates the last counts

	URL     string
	Headers []Header
	SSE     bool // the URL is known to speak the old HTTP+SSE transport

	OAuth          OAuth  // how to sign in to it
	HeadersCommand string // a shell line that prints more headers, as a JSON object

	Options
	Wrapping Wrapping

	Home   string // the state folder, if a wrapped entry names its own
	Broken error  // why its entry cannot be used; such a server is missing, not forgotten

	headerLines []string // as the flags gave them
}

// Names returns the names of servers.
func Names(servers []Spec) []string {
	names := make([]string, len(servers))
	for i, s := range servers {
		names[i] = s.Name
	}
	return names
}

// A Header goes with every request to a remote server.
type Header struct{ Name, Value string }

// ID identifies the entry by its name and its command line or URL, wherever it runs.
// It is safe as a file name and gives away no secret.
func (s Spec) ID() string { return Digest(append([]string{s.Name, s.URL}, s.Command...)...) }

// Secrets returns the secrets in the server's environment, headers and command line.
func (s Spec) Secrets() *secret.Set {
	sources := secret.Sources{Env: s.Env, Command: s.Command, Texts: []string{s.URL, s.OnFailure, s.HeadersCommand}}
	sources.Headers = append(sources.Headers, "client_secret="+s.OAuth.ClientSecret)
	for _, header := range s.Headers {
		sources.Headers = append(sources.Headers, header.Name+"="+header.Value)
	}
	return secret.Of(sources)
}

// Digest hashes parts into 32 hexadecimal digits.
func Digest(parts ...string) string {
	var joined []byte
	for _, part := range parts {
		joined = append(append(strconv.AppendInt(joined, int64(len(part)), 10), ':'), part...)
	}
	sum := sha256.Sum256(joined)
	return hex.EncodeToString(sum[:16])
}

// DefaultName names a server that was given none, after its host or its program.
// For a launcher such as npx it takes the package, so that logs can be told apart.
func (s Spec) DefaultName() string {
	if address, err := url.Parse(s.URL); err == nil && address.Hostname() != "" {
		return address.Hostname()
	}
	if len(s.Command) == 0 {
		return "server"
	}
	name := stem(s.Command[0])
	switch name {
	case "npx", "bunx", "uvx", "node", "python", "python3":
		for _, arg := range s.Command[1:] {
			if arg == "-e" || arg == "-c" || strings.HasPrefix(arg, "--") && arg != "--yes" {
				break // what follows is code or a flag's value, and may be a secret
			}
			if !strings.HasPrefix(arg, "-") {
				return stem(arg)
			}
		}
	}
	return name
}

func stem(path string) string {
	name := filepath.Base(path)
	if end := strings.IndexAny(name, "@=. "); end > 0 {
		return name[:end]
	}
	return name
}
