// Package install_test adopts preheat and leaves it again as a user would, in a home folder of its own.
package install_test

import (
	"encoding/json"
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
	path         []string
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

func (u *user) read(path string) string {
	content, err := os.ReadFile(path)
	u.check(err)
	return string(content)
}

func (u *user) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = u.home
	cmd.Env = []string{"HOME=" + u.home, "USERPROFILE=" + u.home, "APPDATA=" + u.home, "PATH=" + strings.Join(u.path, string(os.PathListSeparator))}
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

func (u *user) contains(text string, parts ...string) {
	u.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			u.Errorf("%q is not in:\n%s", part, text)
		}
	}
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
	record, server := testkit.NewRecord(t), u.put("server"+filepath.Ext(u.binary), u.read(u.binary))
	before := configOf([]string{server, "mock", "a", "--record", record.Path}, []string{"no-such-program"})
	path := u.put(".claude.json", before)
	u.contains(u.run(0, "install", "--yes"), "Changed 2 files", "warm  a", "fail  b", "no-such-program")
	u.contains(u.read(u.at(".claude/settings.json")), "hook claude")
	if opening := record.Received("initialize"); len(opening) == 0 || !opening[0].Body.Get("clientInfo", "name").Is("claude-code") {
		t.Error("it was not warmed with its client's opening")
	}

	starts := len(record.Starts())
	if u.contains(u.run(0, "install", "--yes"), "Nothing to change"); len(record.Starts()) != starts {
		t.Error("a second run started a warm server")
	}

	u.check(os.Remove(server)) // so only the catalogue can answer
	cmd := u.command(u.argv(path)...)
	cmd.Dir = t.TempDir()
	session := testkit.Start(t, cmd)
	session.Initialize("roots")
	if tools := session.Tools(); len(tools) == 0 || slices.Contains(tools, "preheat_status") {
		t.Errorf("the first list is %q", tools)
	}
	session.Close()

	u.run(0, "uninstall", "--yes")
	if _, err := os.Stat(u.at(".claude")); u.read(path) != before || err == nil {
		t.Errorf("left behind: %s, and .claude: %v", u.read(path), err)
	}
}

func TestUninstallEndsAKeptProcess(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs the keeper's Unix socket")
	}
	u := newUser(t)
	state, record := string(testkit.Home(t)), testkit.NewRecord(t)
	path := u.put("mcp.json", configOf(testkit.Mock(t, "a", "--record", record.Path)))
	u.run(0, "install", "--yes", "-c", path, "--home", state, "--start", "spare")
	starts := record.Starts()
	spare := starts[len(starts)-1]
	if !testkit.Alive(spare) {
		t.Fatal("install left no spare")
	}
	u.run(0, "uninstall", "--yes", "-c", path)
	testkit.Gone(t, spare)
}

func TestNothingChangesOrStartsWithoutConsent(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	before := configOf(testkit.Mock(t, "a", "--record", record.Path), []string{"x\x1b[2J", "--token", "hunter2hunter2"})
	path := u.put(".cursor/mcp.json", before)
	diff := u.run(0, "install", "--dry-run", "--start", "lazy")
	if u.contains(diff, "Would change 1 file", "run --name b --start lazy -- x --token [redacted]"); strings.Contains(diff, "\x1b") {
		t.Errorf("an escape reached the terminal: %q", diff)
	}
	u.contains(u.run(2, "install"), "--yes")
	if _, err := os.Stat(u.at(".preheat")); u.read(path) != before || err == nil {
		t.Errorf("something was written: %v, %s", err, u.read(path))
	}
	if u.run(0, "install", "--yes", "--no-warm"); u.read(path) == before || len(record.Starts()) > 0 {
		t.Errorf("--no-warm: started %v and wrote %s", record.Starts(), u.read(path))
	}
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
		u.contains(testkit.RunCommand(t, cmd).Stdout, "Change 1 file? [y/N]")
		if changed := u.read(path) != before; changed != (answer == "y\n") {
			t.Errorf("after %q, changed: %v", answer, changed)
		}
	}
}

func TestOnlyWhatIsSelectedIsTouched(t *testing.T) {
	u := newUser(t)
	before := configOf([]string{"x"})
	cursor, kiro, project := u.put(".cursor/mcp.json", before), u.put(".kiro/settings/mcp.json", before), u.put(".mcp.json", before)
	changed := func(want ...bool) {
		t.Helper()
		if got := []bool{u.read(cursor) != before, u.read(kiro) != before, u.read(project) != before}; !slices.Equal(got, want) {
			t.Errorf("changed: %v, want %v", got, want)
		}
	}
	u.run(0, "install", "--yes", "--no-warm", "--client", "kiro")
	changed(false, true, false)
	u.contains(u.run(0, "install", "--yes", "--no-warm"), ".mcp.json belongs to the project")
	changed(true, true, false)
	u.contains(u.run(0, "install", "--yes", "--no-warm", "--project"), "everyone who shares it")
	changed(true, true, true)
	u.run(0, "uninstall", "--yes", "-c", cursor)
	changed(false, true, true)

	broken := u.put(".gemini/settings.json", "{\n,")
	u.contains(u.run(1, "uninstall", "--yes", "--project"), broken+": line 2")
	changed(false, false, false)
	u.contains(u.run(2, "install", "-c", broken), broken+": line 2")
	u.contains(u.run(2, "install", "--client", "nobody"), "claude-code")
}

func TestThePathThatIsWrittenStaysPut(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs symbolic links")
	}
	u := newUser(t)
	program, path := u.read(u.binary), u.put(".cursor/mcp.json", configOf([]string{"x"}))
	installs := func(binary, want string) {
		t.Helper()
		u.binary = binary
		if u.run(0, "install", "--yes", "--no-warm"); u.argv(path)[0] != u.at(want) || u.read(u.at(want)) != u.read(binary) {
			t.Errorf("from %s it wrote %s, want the same program at %s", binary, u.argv(path)[0], want)
		}
	}
	u.path = []string{filepath.Dir(u.put("bin/other", ""))}
	installs(u.put("cellar/1.0/preheat", program), "cellar/1.0/preheat")

	u.check(os.Symlink(u.binary, u.at("bin/preheat")))
	installs(u.binary, "bin/preheat")

	u.check(os.Remove(u.at("bin/preheat")))
	installs(u.put("go-build1/b001/exe/preheat", program), ".preheat/bin/preheat")
	installs(u.put("gocache/0a/"+strings.Repeat("0a", 32)+"-d/preheat", program), ".preheat/bin/preheat")

	u.check(os.Symlink(u.put("node_modules/preheat/launcher.js", "#!/usr/bin/env node\n"), u.at("bin/preheat")))
	u.put(".preheat/bin/preheat", "an older version")
	installs(u.put("node_modules/native/preheat", program), ".preheat/bin/preheat")
}

// The file is watched while install runs, which is killed as soon as each trace of its work appears.
func TestAKillLeavesTheOldFileOrTheNew(t *testing.T) {
	u := newUser(t)
	before := `{"history": "` + strings.Repeat("x", 4<<20) + `", "mcpServers": {"a": {"command": "x"}}}`
	path := u.put(".cursor/mcp.json", before)
	u.run(0, "install", "--yes", "--no-warm")
	after := u.read(path)
	for _, trace := range []string{".preheat/backups/.*", ".preheat/backups/*.bak", ".preheat/installs/*.json", ".cursor/.*.tmp"} {
		u.check(os.RemoveAll(u.at(".preheat")))
		u.put(".cursor/mcp.json", before)
		cmd := u.command(u.binary, "install", "--yes", "--no-warm")
		u.check(cmd.Start())
		ended := make(chan bool, 1)
		go func() { ended <- cmd.Wait() == nil }()
		for len(ended) == 0 {
			if info, err := os.Stat(path); err == nil && int(info.Size()) != len(before) && int(info.Size()) != len(after) {
				t.Fatalf("for a moment the file had %d bytes", info.Size())
			}
			if found, _ := filepath.Glob(u.at(trace)); found != nil {
				_ = cmd.Process.Kill()
				break
			}
		}
		<-ended
		if now := u.read(path); now != before && now != after {
			t.Fatalf("killed at %s, it left %d bytes", trace, len(now))
		}
		if u.run(0, "uninstall", "--yes"); u.read(path) != before {
			t.Errorf("killed at %s, it cannot be undone", trace)
		}
	}
}

func TestAFileNamedTwiceIsChangedOnce(t *testing.T) {
	u := newUser(t)
	path := u.put("a.json", `{"mcpServers": {"a": {"command": "x"}}}`)
	u.check(os.Link(path, u.at("b.json")))
	u.contains(u.run(0, "install", "-c", "a.json", "-c", "b.json", "--yes", "--no-warm"), "Changed 1 file")
}
