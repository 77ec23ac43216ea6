package testkit

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
)

// Commands are the command lines of servers, by name.
type Commands map[string][]string

// File writes the servers to a client's config file, and returns its path.
func (c Commands) File(t testing.TB) string {
	t.Helper()
	type entry struct {
		Command string   `json:"command"`
		Args    []string `json:"args,omitempty"`
	}
	servers := map[string]entry{}
	for name, argv := range c {
		servers[name] = entry{argv[0], argv[1:]}
	}
	path := filepath.Join(t.TempDir(), "mcp.json")
	data, _ := json.Marshal(map[string]map[string]entry{"mcpServers": servers})
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// A Front is a running `preheat serve --http`.
type Front struct {
	*Client
	Address string // HOST:PORT
	URL     string // of the MCP endpoint
}

// StartFront runs a `preheat serve` command on a free loopback port, and returns once it listens.
func StartFront(t testing.TB, serve *exec.Cmd) Front {
	t.Helper()
	serve.Args = append(serve.Args, "--http", "0")
	f := Front{Client: Start(t, serve)}
	t.Cleanup(f.Terminate)
	announcement := regexp.MustCompile(`http://(\S+)/mcp`)
	Eventually(t, "serve says where it listens", func() bool {
		if found := announcement.FindStringSubmatch(f.Stderr()); found != nil {
			f.URL = found[0]
			f.Address = found[1]
		} else if !Alive(serve.Process.Pid) {
			t.Fatalf("serve ended with status %d: %s", f.Wait(), f.Stderr())
		}
		return f.URL != ""
	})
	return f
}

// Terminate asks the front to drain, or kills it where there are no signals.
func (f Front) Terminate() {
	if f.Cmd.Process.Signal(syscall.SIGTERM) != nil {
		f.Kill()
	}
}
