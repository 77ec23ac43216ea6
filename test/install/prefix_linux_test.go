package install_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/text"
)

const prefixVariable = "CLAUDE_CODE_SHELL_PREFIX"

// newClaudeUser returns a user of Claude Code and of a shell, with a preheat that can be taken away.
func newClaudeUser(t *testing.T, shell string) *user {
	u := newUser(t)
	u.path = []string{"/usr/bin", "/bin"}
	u.env = []string{"SHELL=" + testkit.Program(t, shell)}
	u.binary = u.put("packages/preheat", u.read(u.binary))
	u.path = append(u.path, u.at("packages"))
	u.put(".claude.json", "{}")
	return u
}

// shell returns the program that newClaudeUser has put first in the user's environment.
func (u *user) shell() string { return strings.TrimPrefix(u.env[0], "SHELL=") }

// exported returns the variables about the prefix in a new terminal, in which a second shell has been started.
func (u *user) exported() []string {
	u.Helper()
	shell := u.command(u.shell(), "-ic", u.shell()+" -ic env")
	shell.SysProcAttr = ownSession()
	var variables []string
	for line := range strings.Lines(testkit.RunCommand(u.T, shell).Stdout) {
		if strings.Contains(line, "_PREFIX=") {
			variables = append(variables, strings.TrimSuffix(line, "\n"))
		}
	}
	return variables
}

// A terminal starts commands as a Claude Code that was started in it would.
type terminal struct {
	*user
	prefix    string
	variables []string
}

func (u *user) openTerminal() terminal {
	t := terminal{user: u, variables: u.exported()}
	for _, variable := range t.variables {
		value, found := strings.CutPrefix(variable, prefixVariable+"=")
		if found {
			t.prefix = value
		}
	}
	return t
}

func (t terminal) start(variables []string, argv ...string) *exec.Cmd {
	cmd := t.command(argv...)
	cmd.Env = append(append(cmd.Env, t.variables...), variables...)
	return cmd
}

func (t terminal) server(argv ...string) *exec.Cmd {
	if t.prefix != "" {
		argv = []string{t.prefix, text.ShellLine(argv...)}
	}
	return t.start([]string{"CLAUDE_PROJECT_DIR=" + t.home, "app.mode=dev"}, argv...)
}

func (t terminal) prefixed(line string) string {
	if t.prefix == "" {
		return line
	}
	return text.ShellLine(t.prefix, line)
}

func (t terminal) shellCall(line string) testkit.Outcome {
	line = "eval " + text.ShellLine(line) + " && pwd -P >| " + text.ShellLine(t.at("cwd"))
	return testkit.RunCommand(t.T, t.start([]string{"CLAUDE_CODE_CHILD_SESSION=1", "app.mode=dev"}, t.shell(), "-c", t.prefixed(line)))
}

// hook runs a hook's line. An old Claude Code does not mark hooks, so that they look like servers.
func (t terminal) hook(line string, marked bool) testkit.Outcome {
	variables := []string{"CLAUDE_PROJECT_DIR=" + t.home}
	if marked {
		variables = append(variables, "CLAUDE_CODE_CHILD_SESSION=1")
	}
	cmd := t.start(variables, "/bin/sh", "-c", t.prefixed(line))
	cmd.Stdin = strings.NewReader(`{"hook_event_name": "PreToolUse"}` + "\n")
	return testkit.RunCommand(t.T, cmd)
}

// commandsGive returns all that some shell calls and hooks leave behind.
func (t terminal) commandsGive() string {
	return fmt.Sprintf("%+v", []testkit.Outcome{
		t.shellCall(`echo "$0 ${BASH_VERSION:+bash}${ZSH_VERSION:+zsh} $#"; printenv app.mode; printenv | grep -c preheat_`),
		t.shellCall("cat <<'END'\nit's $HOME\nEND\necho oops >&2; exit 7"),
		t.hook(`echo "$0 ${BASH_VERSION:+bash}"; cat; exit 2`, true),
		t.hook("cat", false),
		t.hook("exit 2", false),
	})
}

// call makes one call of a mock's tool in a new session. It returns the result, and the process that the client started.
func (u *user) call(cmd *exec.Cmd, tool, arguments string) (result string, pid int) {
	u.Helper()
	session := testkit.Start(u.T, cmd)
	defer session.Close()
	session.Initialize()
	return testkit.Text(session.Call(tool, arguments)), cmd.Process.Pid
}

// isDirect reports whether the process that a client starts is the mock itself.
func (u *user) isDirect(cmd *exec.Cmd, tool string) bool {
	u.Helper()
	result, pid := u.call(cmd, tool, `{"pid": true}`)
	return strings.Contains(result, strconv.Itoa(pid))
}

func TestAllButServersRunAsBeforeWithPreheatAndAfterIt(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"bash", "zsh"} {
		t.Run(shell, func(t *testing.T) {
			u := newClaudeUser(t, shell)
			u.put(".zshrc", "")
			want := u.openTerminal().commandsGive()
			testkit.Has(t, u.run(0, "install", "--yes"), prefixVariable, "new terminal")
			open := u.openTerminal()
			testkit.Has(t, open.prefix, u.home)
			mock := testkit.Mock(t, "a", "--stderr", "it's {a,b} * ~")
			check := func(when string, direct bool) {
				testkit.Equal(t, when, open.commandsGive(), want)
				testkit.Equal(t, when+", the server is direct", u.isDirect(open.server(mock...), "a_query"), direct)
				result, _ := u.call(open.server(mock...), "a_query", `{"env": "app.mode"}`)
				testkit.Has(t, result, "dev")
			}
			check("after install", false)
			testkit.Eventually(t, "the state folder is gone", func() bool { return os.RemoveAll(u.at(".preheat")) == nil })
			check("without the state folder", false)
			u.check(os.Rename(u.binary, u.at("moved")))
			check("without the binary", true)
			u.check(os.Rename(u.at("moved"), u.binary))
			u.run(0, "uninstall", "--yes", "--purge")
			check("after uninstall", true)
			testkit.Equal(t, "a new terminal's prefix", u.openTerminal().prefix, "")
		})
	}
}

func TestThePrefixIsExportedOnlyIfItsScriptIsThere(t *testing.T) {
	t.Parallel()
	for _, shell := range []string{"bash", "zsh", "fish"} {
		t.Run(shell, func(t *testing.T) {
			u := newClaudeUser(t, shell)
			u.check(os.MkdirAll(u.at(".local/share/fish/generated_completions"), 0o700)) // or fish spends seconds on them
			u.env = append(u.env, prefixVariable+"=/their/own")
			u.run(0, "install", "--yes")
			open := u.openTerminal()
			testkit.Has(t, strings.Join(open.variables, " "), "PREHEAT_NEXT_PREFIX=/their/own", "/preheat-prefix")
			u.check(os.Remove(open.prefix))
			testkit.Equal(t, "the prefix", u.openTerminal().prefix, "/their/own")
		})
	}
}

func TestTheUsersOwnPrefixStillSeesEveryCommand(t *testing.T) {
	u := newClaudeUser(t, "bash")
	logged := u.put("logged", "#!/bin/bash\nprintf '%s\\n' \"$*\" >>"+u.at("log")+"\nexec /bin/bash -c \"${!#}\"\n")
	u.put(".bashrc", "export "+prefixVariable+"="+logged+"\n")
	use := func() string {
		open := u.openTerminal()
		seen := open.commandsGive()
		u.call(open.server(testkit.Mock(t, "a")...), "a_query", "{}")
		seen += u.read(u.at("log"))
		u.check(os.Remove(u.at("log")))
		return seen
	}
	want := use()
	u.run(0, "install", "--yes")
	testkit.Equal(t, "after install", use(), want)
	testkit.Equal(t, "the server is direct", u.isDirect(u.openTerminal().server(testkit.Mock(t, "a")...), "a_query"), false)
	u.check(os.Remove(u.at("log")))
	u.check(os.Remove(u.binary))
	testkit.Equal(t, "without the binary", use(), want)

	u.put(".bashrc", strings.Replace(u.read(u.at(".bashrc")), logged, "'"+logged+" -v'", 1))
	testkit.Equal(t, "with an argument", u.openTerminal().shellCall("echo hi").Stdout, "hi\n")
	testkit.Has(t, u.read(u.at("log")), "-v eval")
}

func TestEachServerIsFrontedOnceUnderItsName(t *testing.T) {
	u := newClaudeUser(t, "bash")
	path := u.put(".claude.json", configOf(testkit.Mock(t, "own", "--stderr", "it's {a,b} $(x) * ~")))
	u.run(0, "install", "--yes", "--no-warm")
	team := testkit.Mock(t, "shared")
	u.put(".mcp.json", strings.Replace(configOf(team), `"a"`, `"team"`, 1))
	unlisted := []string{u.link("bin/unlisted", testkit.Binary(t)), "mock", "b"}
	open := u.openTerminal()
	byHand := append([]string{"preheat", "run", "--name", "hand", "--"}, team...)
	for _, argv := range [][]string{u.argv(path), byHand, team, unlisted} {
		session := testkit.Start(t, open.server(argv...))
		session.Initialize()
		session.Tools()
	}
	testkit.Eventually(t, "status lists each once", func() bool { return u.running() == "a hand team unlisted" })
	testkit.Eventually(t, "its arguments have reached the server", func() bool { return strings.Contains(u.run(0, "logs", "a"), "it's {a,b} $(x) * ~") })
}

func TestAServerWhoseScriptStartsPreheatIsNotFrontedAgain(t *testing.T) {
	u := newClaudeUser(t, "bash")
	script := func(name string) string {
		return u.put("packages/"+name, "#!/bin/sh\nexec preheat \\\n\trun --name "+name+" -- "+text.ShellLine(testkit.Mock(t, name)...)+"\n")
	}
	mentions := u.put("mentions", "#!/bin/sh\n# Try preheat run.\nexec "+text.ShellLine(testkit.Mock(t, "c")...)+"\n")
	path := u.put(".claude.json", configOf([]string{script("own")}))
	testkit.Has(t, u.run(0, "install", "--yes", "--no-warm"), "already starts preheat")
	open := u.openTerminal()
	for _, argv := range [][]string{u.argv(path), {filepath.Base(script("on-path"))}, {"sh", "-e", script("by-shell")}, {mentions}} {
		session := testkit.Start(t, open.server(argv...))
		session.Initialize()
		session.Tools()
	}
	testkit.Eventually(t, "status lists each once", func() bool { return u.running() == "by-shell mentions on-path own" })
}

func TestStoredFlagsReachAServerHoweverItIsCovered(t *testing.T) {
	u := newClaudeUser(t, "bash")
	mock := testkit.Mock(t, "a")
	cursor := u.put(".cursor/mcp.json", configOf(mock))
	codex := u.put(".codex/config.toml", fmt.Sprintf("[mcp_servers.a]\ncommand = %q\nargs = ['mock', 'a']\n", mock[0]))
	u.run(0, "install", "--yes", "--no-warm")
	u.put(".mcp.json", configOf(mock))
	open := u.openTerminal()
	direct := func() string {
		return fmt.Sprint(
			u.isDirect(u.command(u.argv(cursor)...), "a_query"),
			u.isDirect(u.command(u.launcher(codex), "mock", "a"), "a_query"),
			u.isDirect(open.server(mock...), "a_query"))
	}
	testkit.Equal(t, "direct at first", direct(), "false false false")
	u.run(0, "set", "a", "--off")
	testkit.Equal(t, "direct when off", direct(), "true true true")
	u.run(0, "set", "a", "--client", "codex", "--off=false")
	testkit.Equal(t, "direct when off but in Codex", direct(), "true false true")
	testkit.Equal(t, "what is set", u.run(0, "set", "a"), "a: --off\na (in codex): --off=false\n")
	testkit.Has(t, u.run(0, "set", "a", "--reset"), "Nothing is set for a")

	startMode := func(dir string) string {
		cmd := u.command(u.argv(cursor)...)
		cmd.Dir = dir
		session := testkit.Start(t, cmd)
		defer session.Close()
		session.Initialize()
		testkit.Eventually(t, "status lists it", func() bool { return len(u.status()) == 1 })
		return u.status()[0].Start
	}
	elsewhere := t.TempDir()
	u.run(0, "set", "a", "--project", "--start", "lazy")
	testkit.Equal(t, "the mode in the project", startMode(filepath.Dir(cursor)), "lazy")
	testkit.Equal(t, "the mode elsewhere", startMode(elsewhere), "auto")
	u.run(0, "install", "--yes", "--no-warm", "--start", "fresh")
	testkit.Equal(t, "the mode that the user gave the entry", startMode(u.home), "fresh")

	testkit.Has(t, u.run(0, "set", "nobody", "--idle", "1m"), `no server named "nobody" was found`)
	testkit.Has(t, u.run(2, "set", "--off"), "name the server")
	testkit.Has(t, u.run(2, "set", "a", "--client", "nobody", "--off"), "claude-code")
	u.put(".preheat/overrides.json", "{")
	testkit.Has(t, u.run(2, "set", "a", "--off"), "damaged")
	testkit.Equal(t, "direct with a damaged file", direct(), "false false false")
}

func TestEveryEntryAndHookOutlastsTheBinary(t *testing.T) {
	u := newClaudeUser(t, "bash")
	mock := testkit.Mock(t, "a")
	claude := u.put(".claude.json", configOf(mock))
	codex := u.put(".codex/config.toml", fmt.Sprintf("[mcp_servers.a]\ncommand = %q\nargs = ['mock', 'a']\n", mock[0]))
	u.run(0, "install", "--yes", "--no-warm")
	open := u.openTerminal()
	overridden := func() *exec.Cmd { return u.command(u.launcher(codex), "mock", "other") }
	testkit.Equal(t, "with other arguments, direct", u.isDirect(overridden(), "other_query"), false)

	u.check(os.Remove(u.binary))
	testkit.Equal(t, "Codex's is direct", u.isDirect(overridden(), "other_query"), true)
	testkit.Equal(t, "Claude Code's is direct", u.isDirect(open.server(u.argv(claude)...), "a_query"), true)
	for _, line := range u.hookLines() {
		testkit.Equal(t, line, open.hook(line, true), testkit.Outcome{})
	}
}

func TestACommandThatItsClientSplitsStillRunsWithoutPreheat(t *testing.T) {
	u := newClaudeUser(t, "bash")
	u.link("my tools/server", testkit.Binary(t))
	u.link("server", testkit.Binary(t))
	cursor := u.put(".cursor/mcp.json", configOf([]string{"~/server mock", "a"}))
	kiro := u.put(".kiro/settings/mcp.json", configOf([]string{"~/my tools/server", "mock", "a"}))
	u.run(0, "install", "--yes", "--no-warm")
	direct := func(when string) {
		testkit.Equal(t, when, u.isDirect(u.command(u.argv(cursor)...), "a_query"), true)
		testkit.Equal(t, when, u.isDirect(u.command(u.argv(kiro)...), "a_query"), true)
	}
	u.run(0, "set", "a", "--off")
	direct("direct when off")
	u.check(os.Remove(u.binary))
	direct("direct without the binary")
}

func TestAVariableThatShellsSetReachesItsServer(t *testing.T) {
	u := newClaudeUser(t, "bash")
	mock := testkit.Mock(t, "a")
	u.put(".claude.json", strings.Replace(configOf(mock), `"command"`, `"env": {"PWD": "a password"}, "command"`, 1))
	testkit.Has(t, u.run(0, "install", "--yes", "--no-warm"), "left alone: it sets PWD")
	cmd := u.openTerminal().server(mock...)
	cmd.Env = append(cmd.Env, "PWD=a password")
	result, _ := u.call(cmd, "a_query", `{"env": "PWD"}`)
	testkit.Has(t, result, "a password")
}

func TestTheHookWaitsForTheServersBehindThePrefix(t *testing.T) {
	u := newClaudeUser(t, "bash")
	u.run(0, "install", "--yes")
	u.put(".claude.json", configOf(testkit.Mock(t, "a"), testkit.Mock(t, "b")))
	u.run(0, "set", "b", "--off")
	line := u.hookLines()[0] + " --deadline 1ms"
	// The shell plays Claude Code here, so its arguments are the session's.
	session := func(open terminal, args ...string) string {
		script := "CLAUDE_PID=$$ CLAUDE_CODE_CHILD_SESSION=1 /bin/sh -c " + text.ShellLine(open.prefixed(line)) + "; exit"
		return testkit.RunCommand(t, open.start([]string{"CLAUDE_PROJECT_DIR=" + u.home}, append([]string{"/bin/sh", "-c", script, "claude"}, args...)...)).Stdout
	}
	open := u.openTerminal()
	testkit.Has(t, session(open), "1 MCP server not ready", `\"a\" (stopped)`)
	testkit.Equal(t, "with no prefix", session(terminal{user: u}), "")
	testkit.Equal(t, "with a strict config", session(open, "--strict-mcp-config"), "")
	given := session(open, "--strict-mcp-config", "--mcp-config", `{"mcpServers": {"given": {"command": "x"}}}`)
	testkit.Has(t, given, "1 MCP server not ready", "given")
}

func TestTheHookLooksInTheStateFolderOfThePrefix(t *testing.T) {
	u := newClaudeUser(t, "bash")
	u.run(0, "install", "--yes")
	u.run(0, "install", "--yes", "--home", u.at("other state"))
	mock := testkit.Mock(t, "a")
	u.put(".claude.json", configOf(mock))
	open := u.openTerminal()
	session := testkit.Start(t, open.server(mock...))
	session.Initialize()
	session.Tools()
	// This process plays Claude Code, since it is the server's parent.
	hook := fmt.Sprintf("export CLAUDE_PID=%d; %s --deadline 1ms", os.Getpid(), u.hookLines()[0])
	testkit.Eventually(t, "the hook misses no server", func() bool { return open.hook(hook, true) == testkit.Outcome{} })
}
