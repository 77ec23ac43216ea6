package install_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// Together the four clients are too large to install for every run, so this test is asked for by name.
func TestRealClientsAcceptTheRewrittenFiles(t *testing.T) {
	folder := os.Getenv("PREHEAT_TEST_CLIENTS")
	if folder == "" {
		t.Skip("set PREHEAT_TEST_CLIENTS to a folder with claude, codex, gemini and opencode")
	}
	// It stands in for every API, and as the proxy it keeps the clients off the network.
	refuser := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(refuser.Close)
	for _, c := range []struct{ program, file, config, verdict string }{
		{"claude", ".claude.json", `{"projects": {"PROJECT": {"hasTrustDialogAccepted": true}}, "mcpServers": {"notes": {"type": "stdio", "command": %q}}}`, "Connected"},
		{"codex", ".codex/config.toml", "[mcp_servers]\nnotes.command = %q # why\nnotes.required = true\n", "enabled"},
		{"gemini", ".gemini/settings.json", `{"security": {"folderTrust": {"enabled": false}}, // why
			"mcpServers": {"notes": {"command": %q, "args": []}}}`, "Connected"},
		{"opencode", ".config/opencode/opencode.jsonc", `{"autoupdate": false, "mcp": {"notes": {"type": "local", "command": [%q,],},},}`, "connected"},
	} {
		t.Run(c.program, func(t *testing.T) {
			u := newUser(t)
			u.path = []string{filepath.Dir(testkit.Program(t, "node")), "/usr/bin", "/bin"}
			server := u.put("notes", "#!/bin/sh\nexec '"+u.binary+"' mock notes\n")
			path := u.put(c.file, strings.Replace(fmt.Sprintf(c.config, server), "PROJECT", u.at("project"), 1))
			list := func() string {
				cmd := u.command(filepath.Join(folder, c.program), "mcp", "list")
				cmd.Dir = filepath.Dir(u.put("project/file", ""))
				for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "GOOGLE_GEMINI_BASE_URL"} {
					cmd.Env = append(cmd.Env, name+"="+refuser.URL)
				}
				cmd.Env = append(cmd.Env, "NO_PROXY=127.0.0.1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "CLAUDE_CODE_TMPDIR="+u.home)
				outcome := testkit.RunCommand(t, cmd)
				t.Logf("%+v", outcome)
				return outcome.Stdout + outcome.Stderr
			}
			testkit.Has(t, u.run(0, "install", "--yes"), "warm  notes")
			testkit.Has(t, list(), "lib/preheat", c.verdict)

			// The client may have written its file anew by now.
			u.run(0, "uninstall", "--yes")
			testkit.Lacks(t, u.read(path), "lib/preheat")
			testkit.Has(t, list(), server)
		})
	}
}
