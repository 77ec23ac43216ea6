package server

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// differing sets each of the variables to two values, and returns the names that then differ.
func differing(settings func([]string) map[string]string, variables string) []string {
	env := func(value string) []string { return strings.Fields(strings.ReplaceAll(variables, "*", value)) }
	return Differences(settings(env("one")), settings(env("two")))
}

func TestWhatVariesInEachSessionIsNoSetting(t *testing.T) {
	const variables = `TERM_SESSION_ID=* TMUX_PANE=* CLAUDE_CODE_SESSION_ID=* CLAUDE_CODE_MESSAGING_TOKEN=*
		CLAUDE_CODE_CHILD_NOTES_DIR=/tmp/* CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS=* CLAUDE_CODE_ENTRYPOINT=* CODEX_THREAD_ID=*
		OPENCODE_PID=* CLAUDE_CODE_NOT_INVENTED_YET=* CODEX_BRIDGE_SOCKET=/tmp/* CODEX_BRIDGE_TOKEN=*
		VSCODE_GIT_ASKPASS_MAIN=* VSCODE_GIT_IPC_AUTH_TOKEN=* STARSHIP_SESSION_KEY=* KITTY_PUBLIC_KEY=*`
	if names := differing(ProcessSettings, variables); names != nil {
		t.Errorf("these count as settings: %v", names)
	}
}

func TestWhatMayChooseAnAccountIsASetting(t *testing.T) {
	for variable := range strings.FieldsSeq(`GITHUB_TOKEN=* ANTHROPIC_API_KEY=* AWS_PROFILE=* TENANT_ID=* DB_SESSION=*
		CLAUDE_SESSION_KEY=* CLAUDE_CONFIG_DIR=* CLAUDE_PROJECT_DIR=* CLAUDE_CODE_OAUTH_TOKEN=* CLAUDE_CODE_SESSION_ACCESS_TOKEN=*
		CLAUDE_CODE_CLIENT_CERT=* CLAUDE_CODE_USE_BEDROCK=* CLAUDE_CODE_ORGANIZATION_UUID=* CODEX_HOME=* CODEX_APIKEY=*
		CODEX_BACKEND=https://* OPENCODE_CONFIG=* SSH_AUTH_SOCK=* PATH=/tmp/*/bin
		VSCODE_MCP_TOKEN=* VSCODE_PAT=* TERM_API_KEY=* CODEX_DSN=app:*@tcp(db)/shop`) {
		name, _, _ := strings.Cut(variable, "=")
		if names := differing(ProcessSettings, variable); !slices.Equal(names, []string{name}) {
			t.Errorf("%s: got the differences %v", variable, names)
		}
	}
	if names := differing(Settings, "SSH_AUTH_SOCK=*"); names != nil {
		t.Errorf("a catalogue depends on %v", names)
	}
}

func TestPathLosesTheFoldersOfOneSession(t *testing.T) {
	path := func(folders ...string) string { return strings.Join(folders, string(os.PathListSeparator)) }
	given := path("/home/u/.codex/tmp/arg0-linux/codex-arg0Ab12Cd", "/usr/bin", "/srv/codex/tmp/arg0/codex-arg0Zz",
		"/opt/codex/vendor/codex-path", "/bin", "/usr/bin")
	if got := Settings([]string{"PATH=" + given})["PATH"]; got != path("/usr/bin", "/bin") {
		t.Errorf("got %s", got)
	}

	node, _ := filepath.EvalSymlinks(t.TempDir())
	link := filepath.Join(t.TempDir(), "fnm_multishells_4711")
	err := os.Symlink(node, link)
	if err != nil {
		t.Skip(err)
	}
	if got := Settings([]string{"PATH=" + link})["PATH"]; got != node {
		t.Errorf("got %s for a link to %s", got, node)
	}
}
