package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const module = "github.com/preheat-mcp/preheat"

// programs are the executables under measurement.
type programs struct {
	root                             string // the module's folder
	preheat, empty, relay, httpRelay string
	// mocks is a copy of preheat. Were the servers the same file, they would share the shim's
	// pages and make its memory look smaller than it is.
	mocks string
}

// build makes the programs as a release is made.
func build(ctx context.Context, dir, given string) (programs, error) {
	path := func(name string) string {
		if runtime.GOOS == "windows" {
			name += ".exe"
		}
		return filepath.Join(dir, name)
	}
	p := programs{preheat: path("preheat"), empty: path("empty"), relay: path("relay"), httpRelay: path("httprelay"), mocks: path("mocks")}
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return p, fmt.Errorf("run it inside a checkout of preheat: %w", err)
	}
	p.root = strings.TrimSpace(string(root))
	compile := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", dir, "./bench/floor/...")
	if compile.Dir, compile.Env = p.root, append(os.Environ(), "CGO_ENABLED=0"); given == "" {
		compile.Args, given = append(compile.Args, "./cmd/preheat"), p.preheat
	}
	if output, err := compile.CombinedOutput(); err != nil {
		return p, fmt.Errorf("go build: %w\n%s", err, output)
	}
	binary, err := os.ReadFile(given)
	if err == nil && given != p.preheat {
		err = os.WriteFile(p.preheat, binary, 0o700)
	}
	if err == nil {
		err = os.WriteFile(p.mocks, binary, 0o700)
	}
	return p, err
}

// A lab is one suite's surroundings. Whatever goes wrong in it ends the suite, through [check].
type lab struct {
	programs
	ctx      context.Context
	dir      string // scratch, and the working folder of all that is started
	home     state.Dir
	env      []string
	effort   float64
	emit     func(row)
	leaving  sync.WaitGroup // processes that have been told to go
	clients  []*client
	cleanups []func()
}

// A failure is how [check] unwinds a suite.
type failure struct{ err error }

// A skipError ends a suite that cannot run on this machine.
type skipError string

func (s skipError) Error() string { return string(s) }

// check ends the suite if err is not nil. It must be called on the suite's own goroutine.
func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func catch(work func()) (err error) {
	defer func() {
		if thrown := recover(); thrown != nil {
			f, ours := thrown.(failure)
			if !ours {
				panic(thrown)
			}
			err = f.err
		}
	}()
	work()
	return nil
}

func inLab(ctx context.Context, p programs, parent string, effort float64, s suite, emit func(row)) error {
	dir := filepath.Join(parent, s.name+".d")
	l := &lab{programs: p, ctx: ctx, dir: dir, home: state.Dir(filepath.Join(dir, "home")), effort: effort, emit: emit}
	l.env = append(os.Environ(), state.Variable+"="+string(l.home))
	err := catch(func() {
		check(os.Mkdir(dir, 0o700))
		s.measure(l)
	})
	l.closeSessions()
	for _, cleanup := range slices.Backward(l.cleanups) {
		err = errors.Join(err, catch(cleanup))
	}
	return err
}

// closeSessions ends every process that was spawned, and waits for it.
func (l *lab) closeSessions() {
	for _, c := range l.clients {
		c.leave()
	}
	l.clients = nil
	l.leaving.Wait()
}

// report adds a row to the results.
func (l *lab) report(r row) { l.emit(r.withRatios()) }

// cleanup has f run when the suite ends, however it ends.
func (l *lab) cleanup(f func()) { l.cleanups = append(l.cleanups, f) }

func (l *lab) rounds(usual int) int { return max(1, int(math.Round(float64(usual)*l.effort))) }

// command returns a program that will run in the lab's folder and environment.
func (l *lab) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = l.dir, l.env
	return cmd
}

// run runs preheat to a good end.
func (l *lab) run(args ...string) {
	if output, err := l.command(append([]string{l.preheat}, args...)...).CombinedOutput(); err != nil {
		check(fmt.Errorf("preheat %s: %w\n%s", args[0], err, output))
	}
}

// mock describes a mock server.
func (l *lab) mock(name string, flags ...string) server.Spec {
	return server.Spec{Name: name, Command: append([]string{l.mocks, "mock", name}, flags...)}
}

func (l *lab) lineup() (servers []server.Spec) {
	for _, m := range demo.Lineup() {
		servers = append(servers, server.Spec{Name: m.Name, Command: m.Command(l.mocks)})
	}
	return servers
}

// A route is a way to reach some servers: the command lines that a client would start.
type route [][]string

func direct(servers ...server.Spec) (r route) {
	for _, s := range servers {
		r = append(r, s.Command)
	}
	return r
}

func (l *lab) relayed(servers ...server.Spec) (r route) {
	for _, s := range servers {
		r = append(r, append([]string{l.relay}, s.Command...))
	}
	return r
}

// shims warms the servers, and returns the route through a shim for each.
func (l *lab) shims(mode server.StartMode, servers ...server.Spec) (r route) {
	l.warm(mode, servers...)
	for _, s := range servers {
		r = append(r, l.wrap("run", mode, s))
	}
	return r
}

func (l *lab) wrap(command string, mode server.StartMode, s server.Spec) []string {
	return slices.Concat([]string{l.preheat, command, "--name", s.Name, "--start", string(mode), "--"}, s.Command)
}

// warm learns the servers' catalogues side by side, and has the keeper boot them if the mode says so.
func (l *lab) warm(mode server.StartMode, servers ...server.Spec) {
	if mode.Kept() {
		l.cleanup(l.stopKept)
	}
	errs := make([]error, len(servers))
	var warming sync.WaitGroup
	for i, s := range servers {
		warming.Go(func() { errs[i] = catch(func() { l.run(l.wrap("warm", mode, s)[1:]...) }) })
	}
	warming.Wait()
	check(errors.Join(errs...))
}

// stopKept waits for sessions first, since the end of one makes the keeper boot its next spare.
func (l *lab) stopKept() {
	l.closeSessions()
	l.run("stop")
}

// config writes a client's config file that holds the servers.
func (l *lab) config(servers ...server.Spec) string {
	file := must(os.CreateTemp(l.dir, "mcp-*.json"))
	defer file.Close()
	must(file.Write(demo.Config(servers)))
	return file.Name()
}

// gateway warms the servers, and returns the route through one `preheat serve`.
func (l *lab) gateway(servers ...server.Spec) route {
	l.warm(server.Fresh, servers...)
	return route{{l.preheat, "serve", "-c", l.config(servers...)}}
}

// settle lets the work that a sample left behind finish before the next one is timed.
func settle() { time.Sleep(40 * time.Millisecond) }
