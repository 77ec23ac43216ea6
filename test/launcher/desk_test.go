//go:build unix

// Package launcher_test holds what preheat runs in place of npx to what the real npx runs, against a registry on loopback.
package launcher_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
)

const pkg = "@team/about"

// A desk is a user's home folder, with an npm that knows only a registry of the test's own.
type desk struct {
	t        *testing.T
	registry registry
	root     string
	dir      string // where commands run
	home     state.Dir
	env      []string
}

// newDesk returns a desk whose registry has version 1.0.0 of pkg.
func newDesk(t *testing.T) *desk {
	t.Helper()
	root, err := filepath.EvalSymlinks(testkit.Scratch(t))
	check(t, err)
	d := &desk{t: t, registry: newRegistry(t), root: root, home: testkit.Home(t)}
	t.Cleanup(func() { launcher.StopUpdates(d.home) })
	d.registry.publish(release{Name: pkg, Version: "1.0.0"})
	path := filepath.Dir(testkit.Program(t, "npx")) + ":" + filepath.Dir(testkit.Program(t, "node")) + ":/usr/bin:/bin"
	d.env = []string{"HOME=" + root, "PATH=" + path, state.Variable + "=" + string(d.home), "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
	d.write(".npmrc", d.registry.Npmrc()+"prefix=~/global\n")
	d.enter("global/lib") // npm 9 fails without it
	d.enter("work")
	return d
}

func (d *desk) write(file, content string) {
	d.t.Helper()
	path := filepath.Join(d.root, file)
	check(d.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(d.t, os.WriteFile(path, []byte(content), 0o600))
}

// enter makes a folder the one in which commands run.
func (d *desk) enter(folder string) {
	d.t.Helper()
	d.dir = filepath.Join(d.root, folder)
	check(d.t, os.MkdirAll(d.dir, 0o700))
}

func (d *desk) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = d.dir
	cmd.Env = d.env
	return cmd
}

// run runs a command to a good end.
func (d *desk) run(argv ...string) testkit.Outcome {
	d.t.Helper()
	outcome := testkit.RunCommand(d.t, d.command(argv...))
	if outcome.Status != 0 {
		d.t.Fatalf("%q exited with %d\n%s%s", argv, outcome.Status, outcome.Stdout, outcome.Stderr)
	}
	return outcome
}

// wrap returns one of preheat's commands for a server's line.
func (d *desk) wrap(command string, line []string, flags ...string) []string {
	return slices.Concat([]string{testkit.Binary(d.t), command, "--name", "about"}, flags, []string{"--"}, line)
}

func (d *desk) logs() string { return d.run(testkit.Binary(d.t), "logs", "about").Stdout }

// ageStore dates the store's own files two hours back, and leaves the packages in it alone.
func (d *desk) ageStore() {
	d.t.Helper()
	files, err := filepath.Glob(d.home.Path("npx", "*", "*", "*"))
	check(d.t, err)
	then := time.Now().Add(-2 * time.Hour)
	for _, file := range files {
		check(d.t, os.Chtimes(file, then, then))
	}
}

// storedFiles returns the files in the store whose path holds part.
func (d *desk) storedFiles(part string) (files []string) {
	_ = filepath.WalkDir(d.home.Path("npx"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(path, part) {
			files = append(files, path)
		}
		return nil
	})
	return files
}

// A report is what the test's server says of itself.
type report struct {
	Version, File, Dir string
	Argv, ExecArgv     []string
	Env                map[string]string
	PID, PPID          int
}

type session struct {
	*testkit.Client
	t *testing.T
}

func (d *desk) open(argv []string) session {
	d.t.Helper()
	s := session{testkit.Start(d.t, d.command(argv...)), d.t}
	s.Initialize()
	return s
}

// listedVersion returns the version that the tool's description gives.
func (s session) listedVersion() string {
	return slices.Collect(s.List(mcp.Tools).Get("tools").Items())[0].Get("description").Text()
}

// about calls the tool. A call that is refused with a notice is sent again, as a model would.
func (s session) about() (r report) {
	s.t.Helper()
	var result jsonrpc.Value
	for range 4 {
		result = s.Call("about", "{}")
		if !result.Get("isError").IsTrue() {
			break
		}
	}
	for item := range result.Get("content").Items() {
		if json.Unmarshal([]byte(item.Get("text").Text()), &r) == nil {
			return r
		}
	}
	s.t.Fatalf("the result is %s\n%s", result, s.Stderr())
	return r
}

// skipped reports whether the server is the shim's own child, with no npm between them.
func (s session) skipped() bool { return s.about().PPID == s.Cmd.Process.Pid }

// visit holds a whole session, and returns what the server said.
func (d *desk) visit(argv []string) report {
	d.t.Helper()
	s := d.open(argv)
	defer s.Close()
	return s.about()
}

func npx(words ...string) []string { return append([]string{"npx"}, words...) }
