package watch

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// A project is a folder with some paths in it that are watched.
type project struct {
	*testing.T
	dir     string
	changes chan Change
	writes  int
}

// watching returns once the watch has begun, which it learns from a file of its own.
func watching(t *testing.T, existing []string, paths ...string) *project {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	p := &project{T: t, dir: dir, changes: make(chan Change, 100)}
	for _, name := range existing {
		p.write(name)
	}
	var absolute []string
	for _, path := range append(paths, "marker") {
		absolute = append(absolute, filepath.Join(dir, path))
	}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- Run(ctx, absolute, func(change Change) { p.changes <- change }) }()
	t.Cleanup(func() {
		cancel()
		testkit.Equal(t, "the end of the watch", <-ended, nil)
	})
	for {
		p.write("marker")
		select {
		case <-p.changes:
			p.drain()
			return p
		case <-time.After(5 * settle):
		}
	}
}

// drain waits until all earlier writes have been reported.
func (p *project) drain() {
	for {
		select {
		case <-p.changes:
		case <-time.After(2 * settle):
			return
		}
	}
}

func (p *project) write(name string) {
	p.Helper()
	p.writes++
	path := filepath.Join(p.dir, name)
	p.must(os.MkdirAll(filepath.Dir(path), 0o700))
	p.must(os.WriteFile(path, []byte(strconv.Itoa(1<<p.writes)), 0o600))
}

func (p *project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *project) expect(name string) {
	p.Helper()
	select {
	case change := <-p.changes:
		testkit.Equal(p, "the changed file", change.Path, filepath.Join(p.dir, name))
	case <-time.After(testkit.Patience):
		p.Fatalf("no change of %s was reported", name)
	}
}

func TestAFileIsFollowedThroughEverySave(t *testing.T) {
	t.Parallel()
	p := watching(t, []string{"server.py"}, "server.py")
	for range 2 {
		p.write("saved")
		p.must(os.Rename(filepath.Join(p.dir, "saved"), filepath.Join(p.dir, "server.py")))
		p.expect("server.py")
	}
	p.must(os.Chtimes(filepath.Join(p.dir, "server.py"), time.Time{}, time.Now().Add(time.Hour)))
	p.expect("server.py")
}

func TestAFolderIsFollowedThroughARebuild(t *testing.T) {
	t.Parallel()
	p := watching(t, nil, "build/dist")
	p.write("build/dist/lib/a.js")
	p.expect("build/dist/lib/a.js")
	p.must(os.RemoveAll(filepath.Join(p.dir, "build")))
	p.expect("build/dist/lib/a.js")
	for range 2 {
		p.write("build/dist/lib/b.js")
		p.expect("build/dist/lib/b.js")
	}
}

func TestWhatToolsAndTheServerWriteIsNoChange(t *testing.T) {
	t.Parallel()
	p := watching(t, []string{"src/main.py"}, "src")
	for _, name := range []string{"beside.py", "src/.git/index", "src/__pycache__/main.pyc", "src/server.log", "src/main.py~", "src/node_modules/a/b.js"} {
		p.write(name)
	}
	time.Sleep(3 * settle) // long enough for a wrong report to come first
	p.write("src/main.py")
	p.expect("src/main.py")
}
