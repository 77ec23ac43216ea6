package status

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

type hookReply struct {
	SystemMessage      string
	HookSpecificOutput struct{ HookEventName, AdditionalContext string }
}

// runHook runs the hook as if this test were Claude Code, with a shim named db and a plain server in its config.
func runHook(t *testing.T, h state.Dir, client int, args ...string) (reply hookReply) {
	t.Helper()
	user := t.TempDir()
	for name, content := range map[string]string{
		".claude.json": `{"mcpServers": {"db": {"command": "preheat", "args": ["run", "--name", "db", "--", "db"]}, "plain": {"command": "plain"}}}`,
		"agent.md":     "---\nname: books\ntools: Read, mcp__db__db_query\n---\n",
	} {
		err := os.WriteFile(filepath.Join(user, name), []byte(content), 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
	command := testkit.Command(t, h, append([]string{"hook", "claude"}, args...)...)
	command.Env = append(command.Env, "HOME="+user, "USERPROFILE="+user, "CLAUDE_CONFIG_DIR=", "CLAUDE_CODE_SHELL_PREFIX=",
		"CLAUDE_PROJECT_DIR="+user, "CLAUDE_PID="+strconv.Itoa(client))
	command.Stdin = strings.NewReader(`{"session_id":"this-test","hook_event_name":"SessionStart","source":"startup"}`)
	out := testkit.RunCommand(t, command)
	if out.Status != 0 || out.Stderr != "" || out.Stdout != "" && json.Unmarshal([]byte(out.Stdout), &reply) != nil {
		t.Fatalf("hook claude %v: %+v", args, out)
	}
	return reply
}

func TestHookWaitsForANeededServer(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	c := shim(t, h, "db", []string{"--stand-in", "1ms"}, "--boot", "2500ms")
	c.Initialize()
	c.Tools()
	mustMatch(t, runHook(t, h, os.Getpid(), "--need", "db").SystemMessage, `"db" \(ready\): Claude Code has not taken in its tools`)
	c.Tools() // in place of the stand-in
	testkit.Equal(t, "the reply", runHook(t, h, os.Getpid(), "--need", "db"), hookReply{})
}

func TestHookNamesWhatIsMissing(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	c := shim(t, h, "db", []string{"--stand-in", "1ms"}, "--fault", "hang")
	c.Initialize()
	c.Tools()
	awaitStatus(t, h, "the row", func(r report) bool { return len(r.Servers) == 1 })

	reply := runHook(t, h, os.Getpid())
	mustMatch(t, reply.SystemMessage, `"db" \(starting\): its tools are not listed yet`)
	mustMatch(t, reply.HookSpecificOutput.HookEventName+reply.HookSpecificOutput.AdditionalContext, `\ASessionStart`, `"db" \(starting\)`, `do not guess`)
	mustMatch(t, runHook(t, h, os.Getpid(), "--agent", "agent.md", "--deadline", "50ms").SystemMessage, `"db" \(starting\): deadline of 50 ms passed`)
	mustMatch(t, runHook(t, h, os.Getppid(), "--deadline", "50ms").SystemMessage, `"db" \(stopped\): Claude Code has not started it yet`)
}

func TestTheNextPromptShowsAFailureOnceAndOnlyToThePerson(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	c := shim(t, h, "db", nil)
	c.Initialize()
	c.Tools()
	testkit.Equal(t, "the reply at the start", runHook(t, h, os.Getpid(), "--need", "db"), hookReply{})
	testkit.Equal(t, "the reply while all is well", runHook(t, h, os.Getpid(), "--prompt"), hookReply{})

	c.Request("tools/call", testkit.CallParams("db_query", `{"crash": 3}`))
	testkit.Eventually(t, "the recovery is on record", func() bool {
		notices, _ := journal.Notices(h, time.Time{})
		return len(notices) > 0 && strings.Contains(notices[len(notices)-1].Text, "and was")
	})
	testkit.Equal(t, "the reply to another client", runHook(t, h, os.Getppid(), "--prompt"), hookReply{})
	reply := runHook(t, h, os.Getpid(), "--prompt")
	mustMatch(t, reply.SystemMessage, `\Apreheat: db failed, and was .*status 3.*\z`)
	testkit.Equal(t, "the model's part", reply.HookSpecificOutput.AdditionalContext, "")
	testkit.Equal(t, "the reply after that", runHook(t, h, os.Getpid(), "--prompt"), hookReply{})
}

func TestHookNamesAShimThatHasHadNoHandshake(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	shim(t, h, "db", nil)
	awaitStatus(t, h, "the row", func(r report) bool { return len(r.Servers) == 1 })
	mustMatch(t, runHook(t, h, os.Getpid(), "--deadline", "50ms").SystemMessage, `"db" \(idle\): Claude Code has not taken in its tools`)
}

func TestHookNamesAShimThatHasLeft(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	c := shim(t, h, "db", []string{"--required"}, "--exit", "3")
	c.Post("initialize", `{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"claude-code","version":"1"}}`)
	c.Wait()
	mustMatch(t, runHook(t, h, os.Getpid(), "--need", "db").SystemMessage, `"db" \(failed\): exited with status 3`)
}

func TestHookNeverFailsASession(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--nede db":                       "unknown flag: --nede",
		"--deadline soon":                 "give a time with its unit",
		"--deadline 1ms db":               "takes no arguments",
		"--deadline 1ms --agent gone.md":  "gone.md",
		"--deadline 1ms --need plain":     `"plain", which does not run through preheat`,
		"--deadline 1ms --need db,nobody": `"nobody" \(unknown\): no server of that name`,
	} {
		mustMatch(t, runHook(t, testkit.Home(t), os.Getpid(), strings.Fields(args)...).SystemMessage, want)
	}
}
