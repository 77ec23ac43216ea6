package config

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

func onlyServer(t *testing.T, name, client, text string) server.Spec {
	t.Helper()
	server, err := mustRead(t, put(t, name, text), client).Entries[0].Server()
	if err != nil {
		t.Fatal(err)
	}
	return server
}

func lookup(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if value, found := strings.CutPrefix(pair, name+"="); found {
			return value
		}
	}
	return "unset"
}

func TestEachClientFillsInItsOwnVariables(t *testing.T) {
	home := scratchHome(t)
	here, _ := os.Getwd()
	t.Setenv("SET", "$yes")
	put(t, "token", "t0\n")
	for _, c := range []struct{ client, written, want, unset string }{
		{"claude-code", "${SET} $SET ${GONE:-a:b} ${GONE}", "$yes $SET a:b ${GONE}", "GONE"},
		{"claude-desktop", "${SET} ${env:SET}", "${SET} ${env:SET}", ""},
		{"gemini-cli", "$SET/${SET}", "$yes/$yes", ""},
		{"vscode", "${env:SET}${env:GONE} ${SET} ${workspaceFolder} ${userHome}", "$yes ${SET} " + here + " " + home, "GONE"},
		{"windsurf", "${file:token}", "t0", ""},
		{"opencode", "{env:SET} {file:token} {x}", "$yes t0 {x}", ""},
		{"continue", "${{ secrets.SET }}", "$yes", ""},
	} {
		text := fmt.Sprintf(`{"mcpServers": {"a": %[1]s}, "servers": {"a": %[1]s}, "mcp": {"a": %[1]s}}`, `{"command": "x", "args": ["`+c.written+`"]}`)
		e := mustRead(t, put(t, "a.json", text), c.client).Entries[0]
		if server, err := e.Server(); err != nil || server.Command[1] != c.want || strings.Join(e.Unset(), ",") != c.unset {
			t.Errorf("%s: got %q, unset %q, %v; want %q, unset %q", c.client, server.Command, e.Unset(), err, c.want, c.unset)
		}
	}
}

func TestWhatCannotBeFilledInIsAnError(t *testing.T) {
	scratchHome(t)
	for entry, want := range map[string]string{
		`{"command": "x", "args": ["${input:key}"]}`:                 `line 1: server "a": only the editor can fill in ${input:key}`,
		`{"command": "x", "envFile": "absent.env"}`:                  "absent.env",
		`{"url": "${env:GONE}/mcp"}`:                                 "needs GONE",
		`{"url": "ws://user:hunter2hunter2@host"}`:                   "must be an http",
		`{"command": "preheat", "args": ["run", "--nonsense", "x"]}`: "unknown flag",
	} {
		_, err := mustRead(t, put(t, "a.json", `{"servers": {"a": `+entry+`}}`), "").Entries[0].Server()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}

func TestEnvironmentAndFolderFollowTheEntry(t *testing.T) {
	home := scratchHome(t)
	t.Setenv("KEPT", "1")
	t.Setenv("DROPPED", "1")
	put(t, "other/.env", "\ufeff# no=1\r\nexport A = \"x \\\"#\\\"\" # why\r\nB='$y'\r\nC=file\r\nD=z # why\r\n")
	server := onlyServer(t, "other/.vscode/mcp.json", "", `{"servers": {"a": {"command": "x", "cwd": "sub", "envFile": ".env", "env": {"C": 8, "DROPPED": null}}}}`)
	for name, want := range map[string]string{"A": `x "#"`, "B": "$y", "C": "8", "D": "z", "KEPT": "1", "DROPPED": "unset"} {
		if got := lookup(server.Env, name); got != want {
			t.Errorf("%s = %s, want %s", name, got, want)
		}
	}
	if want := filepath.Join(home, "project", "other", "sub"); server.Dir != want {
		t.Errorf("Dir = %s, want %s", server.Dir, want)
	}

	server = onlyServer(t, "a.toml", "", "[mcp_servers.a]\ncommand = 'x'\nenv_vars = ['KEPT']")
	if lookup(server.Env, "KEPT") != "1" || lookup(server.Env, "DROPPED") != "unset" && runtime.GOOS != "windows" {
		t.Errorf("Codex would not pass on %q", server.Env)
	}
}

func TestHeadersComeFromEachClientsKeys(t *testing.T) {
	scratchHome(t)
	t.Setenv("T", "t0")
	want := []server.Header{{Name: "A", Value: "t0"}, {Name: "Authorization", Value: "Bearer t0"}}
	for name, text := range map[string]string{
		".mcp.json": `{"mcpServers": {"a": {"type": "http", "url": "http://a", "headers": {"A": "${T}", "Authorization": "Bearer ${T}"}}}}`,
		"a.toml":    "[mcp_servers.a]\nurl = 'http://a'\nenv_http_headers.A = 'T'\nbearer_token_env_var = 'T'",
	} {
		if got := onlyServer(t, name, "", text).Headers; !slices.Equal(got, want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAWrappedEntryIsSeenThrough(t *testing.T) {
	scratchHome(t)
	s := onlyServer(t, "a.json", "", `{"mcpServers": {"a": {"command": "C:\\bin\\preheat.exe",
		"args": ["--home", "/h", "run", "--name", "b", "--deadline", "3s", "--", "x", "--deadline", "9s"]}}}`)
	if s.Name != "b" || s.Home != "/h" || s.Deadline != 3*time.Second || !slices.Equal(s.Command, []string{"x", "--deadline", "9s"}) {
		t.Errorf("got %+v", s)
	}
}

func TestAGatewayIsRecognisedHoweverItIsStarted(t *testing.T) {
	for line, want := range map[string]bool{
		"/bin/preheat|serve|-c|x": true, "preheat|--home|/h|serve": true, "npx|-y|preheat@1|serve": true,
		"sh|-c|exec '/my bin/preheat' serve": true, "preheat|mock|serve": false, "preheater|serve": false, "other|serve": false,
	} {
		if got := IsGateway(strings.Split(line, "|")); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
}
