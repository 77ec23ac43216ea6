package agents

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// toolResults returns what a request to Anthropic's API says that the tools gave.
func toolResults(request string) []string {
	var body struct {
		Messages []struct{ Content json.RawMessage }
	}
	_ = json.Unmarshal([]byte(request), &body)
	var results []string
	for _, message := range body.Messages {
		var blocks []struct {
			Type    string
			Content json.RawMessage
		}
		_ = json.Unmarshal(message.Content, &blocks) // plain text has no blocks
		for _, block := range blocks {
			if block.Type == "tool_result" {
				results = append(results, regexp.MustCompile(`(\\n)*<system-reminder>.*`).ReplaceAllString(string(block.Content), ""))
			}
		}
	}
	return results
}

func TestAServerFromTheCommandLineIsFrontedAndAloneAwaited(t *testing.T) {
	eachLaunch(t, []client{claude}, []way{argument}, func(t *testing.T, u *user, w way) {
		claude.configure(u, entry{name: "unused", command: []string{"unused"}})
		u.write(".claude/settings.json", `{"permissions": {"allow": ["mcp__notes"]}}`)
		u.preheat("install", "--yes", "--no-warm")
		u.flags = []string{"--mcp-config", `{"mcpServers": {"notes": ` + asJSON(u.notes(*boot).command) + `}}`, "--strict-mcp-config"}
		u.launch(typed, newTurn())
		u.await("the server to be listed", func() bool { return strings.Contains(u.status(), `"listed": true`) })
		testkit.Has(t, u.status(), `"server": "notes"`)
		u.logOut()
		mustUseNote(t, u, w)
	})
}

func TestBashCallsAndHooksPassThePrefixUnchanged(t *testing.T) {
	for _, shell := range []string{"bash", "zsh"} {
		for _, sandboxed := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s,sandboxed=%v", shell, sandboxed), func(t *testing.T) {
				eachLaunch(t, []client{claude}, []way{headless}, func(t *testing.T, u *user, w way) {
					comparePrefixed(t, u, w, testkit.Program(t, shell), sandboxed)
				})
			})
		}
	}
}

func comparePrefixed(t *testing.T, u *user, w way, shell string, sandboxed bool) {
	if sandboxed {
		testkit.Program(t, "bwrap")
		testkit.Program(t, "socat")
	}
	claude.configure(u, u.notes(0))
	u.env = append(u.env, "SHELL="+shell, "app.mode=dev")
	u.write("."+filepath.Base(shell)+"rc", "greet() { echo \"hello $1\"; }\nalias shout='echo LOUD'\n")
	private := rand.Text()
	u.write("private.txt", private)
	u.write(".claude/settings.json", fmt.Sprintf(`{"permissions": {"allow": ["Bash"]},
		"sandbox": {"enabled": %v, "enableWeakerNestedSandbox": true, "filesystem": {"denyRead": ["~/"], "allowRead": ["~/project", "~/.claude", "~/tmp"]}},
		"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "grep -q forbidden || exit 0; echo guarded in $0 >&2; exit 2"}]}]}}`, sandboxed))
	results := func() string {
		var calls []call
		for _, command := range []string{
			`greet you; shout; echo "${BASH_VERSION:+bash}${ZSH_VERSION:+zsh} $SHLVL"; printenv app.mode`,
			"mkdir -p docs && cd docs && cat <<'END'\nit's $HOME\nEND",
			`basename "$PWD"; cat; cd ..; (exit 7)`,
			"echo forbidden",
			"sh -c 'cat $HOME/private.txt'",
			"printenv CLAUDE_CODE_SHELL_PREFIX",
		} {
			calls = append(calls, call{tool: "Bash", arguments: `{"command": ` + quote(command) + `}`})
		}
		turn := newTurn(calls...)
		u.launch(w, turn)
		return strings.Join(toolResults(turn.last), "\n")
	}
	withoutLast := func(results string) string { return results[:strings.LastIndex(results, "\n")] }

	direct := results()
	testkit.Has(t, direct, "hello you", "LOUD", filepath.Base(shell), "it's $HOME", "docs", "7", "guarded in /bin/sh")
	if !sandboxed { // the sandbox drops such a variable by itself
		testkit.Has(t, direct, "dev")
	}
	testkit.Equal(t, "the sandbox hides the home folder", !strings.Contains(direct, private), sandboxed)
	u.preheat("install", "--yes", "--no-warm")
	prefixed := results()
	testkit.Has(t, prefixed, "preheat-prefix")
	testkit.Equal(t, "through the prefix", withoutLast(prefixed), withoutLast(direct))
}
