//go:build unix

package packaging

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// install packs the binary as if it were a release, installs that, and returns the prefix.
func install(t *testing.T) string {
	dist := t.TempDir()
	prefix := t.TempDir()
	write(t, filepath.Join(dist, "metadata.json"), `{"version":"1.2.3"}`)
	write(t, filepath.Join(dist, "artifacts.json"), fmt.Sprintf(
		`[{"type":"Checksum"},{"type":"Binary","goos":%q,"goarch":%q,"path":%q}]`, runtime.GOOS, runtime.GOARCH, testkit.Binary(t)))
	t.Setenv("npm_config_cache", t.TempDir())
	t.Setenv("npm_config_offline", "true")
	tarballs := succeed(t, exec.Command(testkit.Program(t, "node"), filepath.Join(testkit.Root(), "packaging", "npm", "pack.mjs"), dist))
	args := append([]string{"install", "--global", "--prefix", prefix}, strings.Split(strings.TrimSpace(tarballs), "\n")...)
	succeed(t, exec.Command(testkit.Program(t, "npm"), args...))
	return prefix
}

func TestNpmPackages(t *testing.T) {
	prefix := install(t)
	user := testkit.Scratch(t)
	launcher := func(args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(prefix, "bin", "preheat"), args...)
		cmd.Dir = user
		cmd.Env = []string{"HOME=" + user, "PATH=" + filepath.Join(prefix, "bin") + ":" + os.Getenv("PATH")}
		return cmd
	}

	t.Run("the exit status is passed on", func(t *testing.T) {
		got := testkit.RunCommand(t, launcher("--no-such-flag"))
		if got.Status != 2 {
			t.Errorf("got %+v, want status 2", got)
		}
	})

	t.Run("a signal ends the session", func(t *testing.T) {
		record := testkit.NewRecord(t)
		client := testkit.Start(t, launcher(append([]string{"run", "--"}, testkit.Mock(t, "db", "--record", record.Path)...)...))
		client.Initialize()
		_ = client.Cmd.Process.Signal(syscall.SIGTERM)
		client.Wait()
		if testkit.Alive(record.Starts()[0]) {
			t.Error("the launcher left before the server had")
		}
	})

	t.Run("an installed entry outlasts the packages", func(t *testing.T) {
		config := filepath.Join(user, ".claude.json")
		write(t, config, fmt.Sprintf(`{"mcpServers":{"db":{"command":%q,"args":["mock","db"]}}}`, testkit.Binary(t)))
		succeed(t, launcher("install", "--yes"))
		var file struct {
			MCPServers map[string]struct {
				Command string
				Args    []string
			}
		}
		content, _ := os.ReadFile(config)
		err := json.Unmarshal(content, &file)
		if err != nil {
			t.Fatal(err)
		}
		entry := file.MCPServers["db"]
		testkit.Equal(t, "the entry's command", entry.Command, filepath.Join(user, ".local", "lib", "preheat", "preheat"))
		err = os.RemoveAll(prefix)
		if err != nil {
			t.Fatal(err)
		}
		shim := exec.Command(entry.Command, entry.Args...)
		shim.Env = []string{"HOME=" + user, "PATH=" + user} // without Node
		client := testkit.Start(t, shim)
		client.Initialize()
		testkit.Has(t, testkit.Text(client.Call("db_query", `{"echo":"hello"}`)), "hello")
		testkit.Lacks(t, testkit.Text(client.Call("db_query", `{"pid":true}`)), strconv.Itoa(shim.Process.Pid)) // so the copy runs it
	})
}

func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	got := testkit.RunCommand(t, cmd)
	if got.Status != 0 {
		t.Fatalf("%v: %+v", cmd.Args, got)
	}
	return got.Stdout
}

func write(t *testing.T, path, content string) {
	t.Helper()
	err := os.WriteFile(path, []byte(content), 0o600)
	if err != nil {
		t.Fatal(err)
	}
}
