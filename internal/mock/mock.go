// Package mock is an MCP server with chosen delays and faults, for the demo, the benchmark and tests.
//
// Start with [Run]. Flags choose how it starts; the arguments of a call choose what that call does.
// With neither it adds as little as it can, since it is the baseline that preheat is measured against.
package mock

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// forever is how long a hang lasts. It ends, so that a forgotten mock does too.
const forever = 15 * time.Minute

// Run serves until stdin ends. It takes over the process: faults exit, and ignore signals.
func Run(o Options, stdin io.Reader, stdout, stderr io.Writer) error {
	s := newServer(o, stdout, stderr)
	if o.Record != "" {
		// Each entry is one appending write, so many mocks can share the file.
		file, err := os.OpenFile(o.Record, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
		defer file.Close()
		s.record = file
	}
	if err := s.boot(); err != nil {
		return err
	}
	if o.has(buffered) {
		held := bufio.NewWriterSize(stdout, 1<<20)
		defer func() { _ = held.Flush() }()
		s.out = jsonrpc.NewWriter(held)
	}
	err := jsonrpc.Pump(stdin, s, func(line jsonrpc.BadLine) {
		s.addToRecord("bad", line.Line)
		s.out.Send(jsonrpc.NewError(nil, jsonrpc.CodeParse, "the line is "+line.Err.Error(), nil))
	})
	if o.has(stubborn) {
		time.Sleep(forever)
	}
	s.finish()
	return err
}

func (s *server) boot() (err error) {
	done := time.Now().Add(s.Boot)
	if s.has(stubborn) {
		signal.Ignore(os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	}
	s.addToRecord("start", nil)
	if s.has(grandchild) {
		if err := s.startChild(); err != nil {
			return err
		}
	}
	printLine(s.stdout, s.Stdout)
	printLine(s.stderr, s.Stderr)
	if s.has(flood) {
		fmt.Fprint(s.stderr, strings.Repeat(strings.Repeat("x", 63)+"\n", 1<<14))
	}
	s.indexed, err = index(s.Root, s.Weight)
	if err != nil {
		return err
	}
	if s.has(hang) {
		done = done.Add(forever)
	}
	for s.has(busy) && time.Now().Before(done) {
		continue
	}
	sleepUntil(context.Background(), done)
	if s.Exit != 0 {
		os.Exit(s.Exit)
	}
	return nil
}

// startChild starts what a launcher leaves behind: a process that holds the pipes and will not go.
func (s *server) startChild() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(self, "mock", s.Name+"-child", "--fault", hang+","+stubborn)
	child.Stdout = s.stdout
	child.Stderr = s.stderr
	if err := child.Start(); err != nil {
		return err
	}
	s.addToRecord("child", jsonrpc.Int(int64(child.Process.Pid)))
	return nil
}

// addToRecord adds "PID EVENT DETAIL" to the record.
func (s *server) addToRecord(event string, detail []byte) {
	if s.record != nil {
		fmt.Fprintf(s.record, "%d %s %s\n", os.Getpid(), event, detail)
	}
}

func printLine(w io.Writer, line string) {
	if line != "" {
		fmt.Fprintln(w, line)
	}
}

// A prefixed writer puts a terminal escape before each write, as a shell wrapper's prompt does.
type prefixed struct{ io.Writer }

func (p prefixed) Write(b []byte) (int, error) {
	_, err := fmt.Fprintf(p.Writer, "\x1b]0;mock\a\x1b[0m%s", b)
	return len(b), err
}

// sleepUntil reports whether the time came before ctx ended. Go's timers fire up to a
// millisecond late, which would blur the differences that the benchmark is after.
func sleepUntil(ctx context.Context, t time.Time) bool {
	if coarse := time.Until(t) - timerSlack; coarse > 0 {
		select {
		case <-time.After(coarse):
		case <-ctx.Done():
			return false
		}
	}
	for rest := time.Until(t); rest > 0; rest = time.Until(t) {
		nap(rest)
	}
	return ctx.Err() == nil
}

const timerSlack = 2 * time.Millisecond
