package agents

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

const apiKey = "scripted-model-needs-no-key"

// A way is how a prompt reaches a client.
type way string

const (
	typed    way = "typed"    // into the terminal UI, as soon as its input box is drawn
	headless way = "headless" // claude -p, codex exec
	argument way = "argument" // the terminal UI, with the prompt on its command line
)

// An entry is a server in a client's user-level config.
type entry struct {
	name    string
	command []string

	url, token string
}

// A client is one agent CLI.
type client struct {
	name      string
	inputBox  string // on the screen once a prompt can be typed
	program   func(t *testing.T) string
	configure func(u *user, e entry) // as after a first run, with the project trusted
	args      func(w way) []string
	shutDown  []string // the arguments that end what the client leaves running, if it does
}

var claude = client{
	name:     "claude",
	inputBox: "❯",
	program: func(t *testing.T) string {
		return filepath.Join(testkit.NodeModule(t, "@anthropic-ai/claude-code-linux-"+npmArch()), "claude")
	},
	configure: func(u *user, e entry) {
		server := `{"type": "http", "url": ` + quote(e.url) + `, "headers": {"Authorization": "Bearer ` + e.token + `"}}`
		if e.url == "" {
			server = `{"command": ` + quote(e.command[0]) + `, "args": ` + quote(e.command[1:]) + `}`
		}
		u.write(".claude.json", fmt.Sprintf(`{
  "hasCompletedOnboarding": true,
  "customApiKeyResponses": {"approved": [%s]},
  "projects": {%s: {"hasTrustDialogAccepted": true}},
  "mcpServers": {%s: %s}
}`, quote(apiKey[len(apiKey)-20:]), quote(u.project), quote(e.name), server))
		u.write(".claude/settings.json", `{"permissions": {"allow": [`+quote("mcp__"+e.name)+`]}}`)
		u.env = append(u.env, "ANTHROPIC_BASE_URL="+u.api, "ANTHROPIC_API_KEY="+apiKey,
			"CLAUDE_CODE_TMPDIR="+u.path("tmp"), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	},
	args: func(w way) []string {
		if w == headless {
			return []string{"-p"}
		}
		return nil
	},
}

var codex = client{
	name:     "codex",
	inputBox: "›",
	program: func(t *testing.T) string {
		found, _ := filepath.Glob(filepath.Join(testkit.NodeModule(t, "@openai/codex-linux-"+npmArch()), "vendor", "*", "bin", "codex"))
		if len(found) != 1 {
			t.Fatalf("the Codex package holds these programs: %q", found)
		}
		return found[0]
	},
	configure: func(u *user, e entry) {
		u.write(".codex/config.toml", fmt.Sprintf(`model_provider = "scripted"
check_for_update_on_startup = false

[model_providers.scripted]
name = "scripted"
base_url = %s
env_key = "SCRIPTED_API_KEY"

[projects.%s]
trust_level = "trusted"

[mcp_servers.%s]
command = %s
args = %s
`, quote(u.api+"/v1"), quote(u.project), e.name, quote(e.command[0]), quote(e.command[1:])))
		// The daemon's updater is a process of its own, which would outlive the test.
		u.write(".codex/app-server-daemon/settings.json", `{"updater": {"autoUpdateEnabled": false}}`)
		u.env = append(u.env, "SCRIPTED_API_KEY="+apiKey)
	},
	args: func(w way) []string {
		if w == headless {
			return []string{"exec", "--skip-git-repo-check"}
		}
		return nil
	},
	shutDown: []string{"app-server", "daemon", "stop"},
}

func npmArch() string { return strings.Replace(runtime.GOARCH, "amd64", "x64", 1) }
