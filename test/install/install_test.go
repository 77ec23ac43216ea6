// Package install_test adopts preheat and leaves it again as a user would, in a home folder of its own.
package install_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// A user has a home folder, a PATH, and nothing else from the machine.
type user struct {
	*testing.T
	home, binary string
	path, env    []string
}

func newUser(t *testing.T) *user {
	t.Parallel()
	home, _ := filepath.EvalSymlinks(testkit.Scratch(t))
	return &user{T: t, home: home, binary: testkit.Binary(t)}
}

func (u *user) check(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *user) at(name string) string { return filepath.Join(u.home, name) }

func (u *user) put(name, content string) string {
	return testkit.WriteProgram(u, u.at(name), content)
}

// link makes a symbolic link in the home folder, and returns its path.
func (u *user) link(name, target string) string {
	u.check(os.MkdirAll(filepath.Dir(u.at(name)), 0o700))
	u.check(os.Symlink(target, u.at(name)))
	return u.at(name)
}

func (u *user) has(name string) bool {
	_, err := os.Lstat(u.at(name))
	return err == nil
}

func (u *user) read(path string) string {
	content, err := os.ReadFile(path)
	u.check(err)
	return string(content)
}

func (u *user) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = u.home
	cmd.Env = []string{"HOME=" + u.home, "USERPROFILE=" + u.home, "APPDATA=" + u.home, "PATH=" + strings.Join(u.path, string(os.PathListSeparator))}
	cmd.Env = append(append(cmd.Env, "GORACE=atexit_sleep_ms=0"), u.env...)
	return cmd
}

// run runs preheat, checks its exit status, and returns all that it printed.
func (u *user) run(status int, args ...string) string {
	u.Helper()
	outcome := testkit.RunCommand(u.T, u.command(append([]string{u.binary}, args...)...))
	if outcome.Status != status {
		u.Fatalf("preheat %q: %+v, want status %d", args, outcome, status)
	}
	return outcome.Stdout + outcome.Stderr
}

type config struct {
	Servers map[string]entry `json:"mcpServers"`
}

type entry struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

// configOf writes a config whose servers are called a, b and so on.
func configOf(commands ...[]string) string {
	c := config{map[string]entry{}}
	for i, argv := range commands {
		c.Servers[string(rune('a'+i))] = entry{argv[0], argv[1:]}
	}
	text, _ := json.MarshalIndent(c, "", "  ")
	return string(text)
}

// argv returns the command line of server a.
func (u *user) argv(path string) []string {
	var c config
	u.check(json.Unmarshal([]byte(u.read(path)), &c))
	return append([]string{c.Servers["a"].Command}, c.Servers["a"].Args...)
}

func TestAfterInstallTheFirstSessionInANewFolderHasItsTools(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	shop := filepath.Dir(u.put("shop/README", ""))
	server := testkit.Mock(t, "a", "--record", record.Path)
	trust := fmt.Sprintf(`{"projects": {%q: {"hasTrustDialogAccepted": true}},`, filepath.ToSlash(shop))
	before := trust + configOf(server, []string{"no-such-program"})[1:]
	path := u.put(".claude.json", before)
	testkit.Has(t, u.run(0, "install", "--yes"), "start  a", "Changed 2 files", "warm  a", "fail  b", "no-such-program")
	testkit.Has(t, u.read(u.at(".claude/settings.json")), "hook")
	handshakes := record.Received("initialize")
	if len(handshakes) == 0 || !handshakes[0].Body.Get("clientInfo", "name").Is("claude-code") {
		t.Error("it was not warmed with its client's handshake")
	}

	starts := len(record.Starts())
	testkit.Has(t, u.run(0, "install", "--yes"), "Nothing to change")
	testkit.Equal(t, "starts after a second run", len(record.Starts()), starts)

	u.run(0, "set", "a", "--start", "lazy") // so only the catalogue can answer
	cmd := u.command(u.argv(path)...)
	cmd.Dir = t.TempDir()
	session := testkit.Start(t, cmd)
	session.Result("initialize", string(handshakes[0].Body))
	session.Notify("notifications/initialized", "")
	testkit.Equal(t, "the first list", strings.Join(session.Tools(), " "), "a_query")
	testkit.Equal(t, "starts after the list", len(record.Starts()), starts)
	session.Close()

	u.run(0, "uninstall", "--yes")
	if u.read(path) != before || u.has(".claude") {
		t.Errorf("left behind: %s, and .claude: %v", u.read(path), u.has(".claude"))
	}
}

func TestSetAndUninstallEndAKeptProcess(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs the keeper's Unix socket")
	}
	u := newUser(t)
	state := string(testkit.Home(t))
	record := testkit.NewRecord(t)
	// Only a server with a folder of its own gets a spare before its first session.
	servers := configOf(testkit.Mock(t, "a", "--record", record.Path))
	path := u.put(".cursor/mcp.json", strings.Replace(servers, `"command"`, fmt.Sprintf(`"cwd": %q, "command"`, u.home), 1))
	installSpare := func() int {
		u.run(0, "install", "--yes", "--home", state, "--start", "spare")
		u.run(0, "warm", "--home", state)
		starts := record.Starts()
		index := slices.IndexFunc(starts, testkit.Alive)
		if index < 0 {
			t.Fatal("there is no spare")
		}
		return starts[index]
	}
	spare := installSpare()
	u.run(0, "set", "a", "--idle", "1h")
	testkit.Gone(t, spare)
	testkit.Has(t, u.run(0, "set", "--home", state), "a: --idle 1h")

	spare = installSpare()
	u.run(0, "uninstall", "--yes", "-c", path)
	testkit.Gone(t, spare)
}

func TestNothingChangesOrStartsWithoutConsent(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	before := configOf(testkit.Mock(t, "a", "--record", record.Path), []string{"x\x1b[2J", "--token", "hunter2hunter2"})
	path := u.put(".cursor/mcp.json", before)
	review := u.run(0, "install", "--dry-run", "--start", "lazy")
	testkit.Has(t, review, "Would change 1 file and start 2 servers", "run --name b --start lazy", "start  a", "empty folder")
	testkit.Lacks(t, review, "\x1b", "hunter2")
	testkit.Has(t, u.run(2, "install"), "--yes")
	if u.read(path) != before || u.has(".preheat") || u.has(".local") {
		t.Errorf("something was written: %s", u.read(path))
	}
	u.run(0, "install", "--yes", "--no-warm")
	if u.read(path) == before || len(record.Starts()) > 0 {
		t.Errorf("--no-warm: started %v and wrote %s", record.Starts(), u.read(path))
	}
}

func TestNothingStartsInAProjectThatItsClientDoesNotTrust(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	servers := configOf(testkit.Mock(t, "a", "--record", record.Path))
	u.put(".mcp.json", servers)
	u.put(".claude.json", fmt.Sprintf(`{"projects": {%q: %s}}`, filepath.ToSlash(u.home), strings.Replace(servers, `"a"`, `"local"`, 1)))
	testkit.Has(t, u.run(0, "install", "--yes", "--project"), "does not trust")
	testkit.Equal(t, "starts", len(record.Starts()), 0)
}

func TestASecondInstallTurnsFlagsOff(t *testing.T) {
	u := newUser(t)
	path := u.put(".cursor/mcp.json", configOf([]string{"x"}))
	u.run(0, "install", "--yes", "--no-warm", "--call-timeout", "1s", "--required")
	testkit.Has(t, u.read(path), "--call-timeout", "--required")
	u.run(0, "install", "--yes", "--no-warm", "--call-timeout", "0", "--required=false")
	testkit.Lacks(t, u.read(path), "--call-timeout", "--required")
}

func TestOnATerminalItAsks(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("uses the flags of Linux's script")
	}
	u := newUser(t)
	before := configOf([]string{"x"})
	path := u.put(".cursor/mcp.json", before)
	for _, answer := range []string{"\n", "y\n"} {
		cmd := u.command(testkit.Program(t, "script"), "-qec", "'"+u.binary+"' install --no-warm", os.DevNull)
		cmd.Stdin = strings.NewReader(answer)
		testkit.Has(t, testkit.RunCommand(t, cmd).Stdout, "Change 1 file? [y/N]")
		testkit.Equal(t, "changed after "+answer, u.read(path) != before, answer == "y\n")
	}
}

func TestOnlyWhatIsSelectedIsTouched(t *testing.T) {
	u := newUser(t)
	before := configOf([]string{"x"})
	cursor := u.put(".cursor/mcp.json", before)
	kiro := u.put(".kiro/settings/mcp.json", before)
	project := u.put(".mcp.json", before)
	changed := func(want ...bool) {
		t.Helper()
		got := []bool{u.read(cursor) != before, u.read(kiro) != before, u.read(project) != before}
		if !slices.Equal(got, want) {
			t.Errorf("changed: %v, want %v", got, want)
		}
	}
	u.run(0, "install", "--yes", "--no-warm", "--client", "kiro")
	changed(false, true, false)
	u.run(0, "install", "--yes", "--no-warm")
	changed(true, true, false)
	testkit.Has(t, u.run(0, "install", "--yes", "--no-warm", "--project"), "everyone who shares it")
	changed(true, true, true)
	u.run(0, "uninstall", "--yes", "-c", cursor)
	changed(false, true, true)

	broken := u.put(".gemini/settings.json", "{\n,")
	testkit.Has(t, u.run(1, "uninstall", "--yes"), broken+": line 2")
	changed(false, false, false)
	testkit.Has(t, u.run(2, "install", "-c", broken), broken+": line 2")
	testkit.Has(t, u.run(2, "install", "--client", "nobody"), "claude-code")
}

func TestUninstallFindsEveryFileEvenWithoutTheStateFolder(t *testing.T) {
	u := newUser(t)
	const before = `{"mcpServers": {"a": {"command": "x"}}}`
	named := u.put("work/servers.json", before)
	deleted := u.put("work/deleted.json", before)
	u.run(0, "install", "--yes", "--no-warm", "-c", named, "-c", deleted)
	u.check(errors.Join(os.RemoveAll(u.at(".preheat")), os.Remove(deleted)))
	testkit.Has(t, u.run(0, "uninstall", "--yes", "--client", "cursor"), "Nothing to change")
	u.run(0, "uninstall", "--yes")
	testkit.Equal(t, "the file", u.read(named), before)
}

// filesIn returns the paths of the files below a folder of the home.
func (u *user) filesIn(folder string) string {
	var paths []string
	_ = fs.WalkDir(os.DirFS(u.home), folder, func(path string, file fs.DirEntry, err error) error {
		if err == nil && !file.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	return strings.Join(paths, " ")
}

func TestPurgeRemovesWhatPreheatStoredAndNothingElse(t *testing.T) {
	u := newUser(t)
	path := u.put(".cursor/mcp.json", configOf(testkit.Mock(t, "a"), []string{"no-such-program"}))
	u.put(".preheat/notes.txt", "mine")
	u.put(".preheat/logs/mine.log", "mine")
	u.put(".preheat/logs/0123456789abcdef.txt", "mine")
	u.put(".preheat/backups/0123456789abcdef.sql", "mine")
	u.run(0, "install", "--yes", "--start", "spare")
	u.run(0, "set", "a", "--idle", "1h")
	u.run(0, "hook", "claude")
	testkit.StartFront(t, u.command(u.binary, "serve", "-c", path)).Terminate()
	session := testkit.Start(t, u.command(u.argv(path)...))
	session.Initialize()
	session.Call("a_query", "{}")
	session.Close()

	testkit.Has(t, u.run(2, "uninstall", "--yes", "--purge", "--client", "cursor"), "every client")
	testkit.Has(t, u.run(0, "uninstall", "--dry-run", "--purge"), "Would change 1 file and remove what preheat has stored")
	u.run(0, "uninstall", "--yes", "--purge")
	testkit.Equal(t, "the files left", u.filesIn("."),
		".cursor/mcp.json .preheat/backups/0123456789abcdef.sql .preheat/logs/0123456789abcdef.txt .preheat/logs/mine.log .preheat/notes.txt")
}

func TestPurgeKeepsTheBackupsOfAFileThatCannotBeRestored(t *testing.T) {
	u := newUser(t)
	before := configOf([]string{"x"})
	broken := u.put(".cursor/mcp.json", before)
	u.put(".kiro/settings/mcp.json", before)
	u.run(0, "install", "--yes", "--no-warm")
	shim := u.argv(broken)[0]
	u.put(".cursor/mcp.json", u.read(broken)+",")
	testkit.Has(t, u.run(1, "uninstall", "--yes", "--purge"), "Kept 1 backup", "until preheat uninstall has restored every file")
	testkit.Equal(t, "the backup", u.read(u.at(u.filesIn(".preheat"))), before)
	testkit.Has(t, u.read(shim), "preheat")
}

func TestTheScriptsFollowABinaryThatStaysPut(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs symbolic links")
	}
	u := newUser(t)
	program := u.read(u.binary)
	u.put(".cursor/mcp.json", configOf([]string{"x"}))
	const copied = ""
	installs := func(binary, want string) {
		t.Helper()
		u.binary = binary
		u.run(0, "install", "--yes", "--no-warm")
		target, _ := os.Readlink(u.at(".local/lib/preheat/bin/preheat"))
		if target != want || u.read(u.at(".local/lib/preheat/bin/preheat")) != program {
			t.Errorf("from %s it linked to %q, want the same program at %q", binary, target, want)
		}
	}
	u.path = []string{filepath.Dir(u.put("bin/preheat", "another version"))}
	installs(u.put("cellar/1.0/preheat", program), u.at("cellar/1.0/preheat"))

	u.check(os.Remove(u.at("bin/preheat")))
	installs(u.binary, u.link("bin/preheat", u.binary))

	u.check(os.Remove(u.at("bin/preheat")))
	installs(u.put("go-build1/b001/exe/preheat", program), copied)
	installs(u.put("gocache/0a/"+strings.Repeat("0a", 32)+"-d/preheat", program), copied)
	installs(u.at(".local/lib/preheat/bin/preheat"), copied)

	u.link("bin/preheat", u.put("node_modules/preheat/launcher.js", "#!/usr/bin/env node\n"))
	u.put(".local/lib/preheat/bin/preheat", "an older version")
	installs(u.put("node_modules/native/preheat", program), copied)
}

// The file is watched while install runs, which is killed as soon as each trace of its work appears.
func TestAKillLeavesTheOldFileOrTheNew(t *testing.T) {
	u := newUser(t)
	before := `{"history": "` + strings.Repeat("x", 4<<20) + `", "mcpServers": {"a": {"command": "x"}}}`
	path := u.put(".cursor/mcp.json", before)
	u.run(0, "install", "--yes", "--no-warm")
	after := u.read(path)
	for _, trace := range []string{".preheat/backups/.*", ".preheat/backups/*.bak", ".local/lib/preheat/installs/*.json", ".cursor/.*.tmp"} {
		u.check(errors.Join(os.RemoveAll(u.at(".preheat")), os.RemoveAll(u.at(".local"))))
		u.put(".cursor/mcp.json", before)
		cmd := u.command(u.binary, "install", "--yes", "--no-warm")
		u.check(cmd.Start())
		ended := make(chan bool, 1)
		go func() { ended <- cmd.Wait() == nil }()
		for len(ended) == 0 {
			info, err := os.Stat(path)
			if err == nil && int(info.Size()) != len(before) && int(info.Size()) != len(after) {
				t.Fatalf("for a moment the file had %d bytes", info.Size())
			}
			found, _ := filepath.Glob(u.at(trace))
			if found != nil {
				_ = cmd.Process.Kill()
				break
			}
		}
		<-ended
		now := u.read(path)
		if now != before && now != after {
			t.Fatalf("killed at %s, it left %d bytes", trace, len(now))
		}
		u.run(0, "uninstall", "--yes")
		if u.read(path) != before {
			t.Errorf("killed at %s, it cannot be undone", trace)
		}
	}
}

func TestAFileNamedTwiceIsChangedOnce(t *testing.T) {
	u := newUser(t)
	path := u.put("a.json", `{"mcpServers": {"a": {"command": "x"}}}`)
	u.check(os.Link(path, u.at("b.json")))
	testkit.Has(t, u.run(0, "install", "-c", "a.json", "-c", "b.json", "--yes", "--no-warm"), "Changed 1 file")
}

func TestInstallFitsCodexsWaitToItsPlugins(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	u.put(".codex/plugins/cache/team/kit/1.0.0/.codex-plugin/plugin.json", `{"name": "kit", "mcpServers": "./.mcp.json"}`)
	u.put(".codex/plugins/cache/team/kit/1.0.0/.mcp.json", configOf(testkit.Mock(t, "a", "--boot", "2s", "--record", record.Path), []string{"no-such-program"}))
	const before = "[plugins.\"kit@team\"]\nenabled = true\n"
	path := u.put(".codex/config.toml", before)
	testkit.Has(t, u.run(0, "install", "--dry-run"), "Servers to time", "start  a", "start 2 servers")
	u.run(0, "install", "--yes", "--no-warm")
	testkit.Has(t, u.run(0, "install"), "Nothing to change")
	testkit.Equal(t, "starts without consent", len(record.Starts()), 0)

	testkit.Has(t, u.run(0, "install", "--yes"), "timed      a", "not timed  b")
	testkit.Lacks(t, u.run(0, "status"), "failed")
	var wait int
	_, err := fmt.Sscanf(u.read(path), "mcp_optional_startup_grace_ms = %d", &wait)
	if err != nil || wait < 6000 || wait > 15000 {
		t.Errorf("the wait is not three times the start:\n%s", u.read(path))
	}
	testkit.Has(t, u.run(0, "install", "--yes"), "Nothing to change")
	testkit.Equal(t, "starts", len(record.Starts()), 1)
	u.run(0, "uninstall", "--yes")
	testkit.Equal(t, "after uninstall", u.read(path), before)
}
