package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A lab is one suite's surroundings, with none of the user's files or settings. Whatever goes wrong in it ends the suite, through [check].
type lab struct {
	*workbench
	dir      string // the user's home, and the working folder of all that is started
	env      []string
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

// sideBySide works on all items at once, and ends the suite if any of that fails.
func sideBySide[T any](items []T, work func(T)) {
	errs := make([]error, len(items))
	var working sync.WaitGroup
	for i, item := range items {
		working.Go(func() { errs[i] = catch(func() { work(item) }) })
	}
	working.Wait()
	check(errors.Join(errs...))
}

// inLab runs a suite, and ends all that it has started.
func (w *workbench) inLab(s suite, emit func(row)) error {
	l := &lab{workbench: w, dir: filepath.Join(w.scratch, s.name+".d"), emit: emit}
	l.env = []string{"HOME=" + l.dir, "USERPROFILE=" + l.dir, "PATH=" + os.Getenv("PATH"), "SystemRoot=" + os.Getenv("SystemRoot")}
	err := catch(func() {
		check(os.Mkdir(l.dir, 0o700))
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
	cmd.Dir = l.dir
	cmd.Env = l.env
	return cmd
}

// run runs preheat to a good end.
func (l *lab) run(args ...string) {
	output, err := l.command(append([]string{l.preheat}, args...)...).CombinedOutput()
	if err != nil {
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

// shims warms the servers, and returns the route through a shim for each. Without flags all settings are the default.
func (l *lab) shims(servers []server.Spec, flags ...string) (r route) {
	l.warm(servers, flags...)
	for _, s := range servers {
		r = append(r, l.wrap("run", s, flags))
	}
	return r
}

// shim is [lab.shims] for one server.
func (l *lab) shim(s server.Spec) route { return l.shims([]server.Spec{s}) }

func (l *lab) wrap(command string, s server.Spec, flags []string) []string {
	return slices.Concat([]string{l.preheat, command, "--name", s.Name}, flags, []string{"--"}, s.Command)
}

// warm learns the servers' catalogues, and has the keeper boot them if the flags say so.
func (l *lab) warm(servers []server.Spec, flags ...string) {
	l.cleanup(l.stopAll)
	sideBySide(servers, func(s server.Spec) { l.run(l.wrap("warm", s, flags)[1:]...) })
}

// stopAll waits for sessions first, since the end of one makes the keeper boot its next spare.
func (l *lab) stopAll() {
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
	l.warm(servers)
	return route{{l.preheat, "serve", "-c", l.config(servers...)}}
}

// settle lets the work that a sample left behind finish before the next one is timed.
func settle() { time.Sleep(40 * time.Millisecond) }
