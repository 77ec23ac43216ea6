package proc

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
)

const (
	actorFlag = "--act"
	note      = `{"jsonrpc":"2.0","method":"note"}`
	patience  = 30 * time.Second
)

// TestMain lets the test binary play the servers, so that the same tests run on every system.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == actorFlag {
		act(os.Args[2], os.Args[3:])
		os.Exit(0)
	}
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	goleak.VerifyTestMain(m)
}

func act(role string, args []string) {
	switch role {
	case "echo":
		_, _ = io.Copy(os.Stdout, os.Stdin)
	case "repeat": // whole lines
		for in := bufio.NewReader(os.Stdin); ; {
			line, err := in.ReadBytes('\n')
			_, _ = os.Stdout.Write(line)
			if err != nil {
				return
			}
		}
	case "detach":
		daemon := actorCommand("sleep")
		daemon.Stdout = os.Stdout
		daemon.Stderr = os.Stderr
		daemon.SysProcAttr = &detached
		_ = daemon.Start()
		act("echo", nil)
	case "args":
		_ = json.NewEncoder(os.Stderr).Encode(args)
	case "env":
		say(os.Getenv(args[0]))
	case "sleep":
		say(os.Getpid())
		linger()
	case "deaf": // to the end of its input and to signals, as are its descendants
		signal.Ignore(os.Interrupt, syscall.SIGTERM)
		if len(args) > 0 {
			child(os.Stdin, "deaf", args[1:]...)
		}
		act("sleep", nil)
	case "leave": // with a status, and a child that holds stdout and stderr
		say(child(nil, "idle"))
		fmt.Print(strings.Repeat(note+"\n", 1000))
		fmt.Fprint(os.Stderr, "last words")
		act("status", args)
	case "status":
		status, _ := strconv.Atoi(args[0])
		os.Exit(status)
	case "idle":
		linger()
	case "launch":
		child(os.Stdin, args[0])
	case "mute":
		_ = os.Stdout.Close()
		_, _ = io.Copy(io.Discard, os.Stdin)
	case "unplug":
		_ = os.Stdin.Close()
		act("sleep", nil)
	case "flood":
		fmt.Fprint(os.Stderr, strings.Repeat("wordy ", 200_000))
		fmt.Println(note)
	case "dot":
		fmt.Fprint(os.Stderr, ".")
		act("echo", nil)
	case "delegate":
		child(nil, "work")
		act("echo", nil)
	case "work":
		say(len(strings.Repeat("x", 64<<20)))
		for began := time.Now(); time.Since(began) < 2*patience; {
			continue
		}
	case "own": // a server, until killed
		r := newRecorder()
		if _, err := Start(server.Spec{Command: args}, r); err != nil {
			panic(err)
		}
		time.AfterFunc(2*patience, func() { os.Exit(1) })
		for line := range r.stderr {
			say(line)
		}
	case "beget":
		child(nil, "pine")
		act("echo", nil)
	case "pine":
		gone := ParentGone()
		say("waiting")
		<-gone
		say("orphaned")
	case "job":
		exit, _ := RunJob(actor(args...).Command, os.Environ())
		os.Exit(exit.Status)
	}
}

func say(what any) { fmt.Fprintln(os.Stderr, what) }

// linger is bounded, so that a failed test leaves nothing for long.
func linger() { time.Sleep(2 * patience) }

func child(stdin io.Reader, role string, args ...string) int {
	cmd := actorCommand(append([]string{role}, args...)...)
	cmd.Stdin = stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	if err := cmd.Start(); err != nil {
		panic(err)
	}
	return cmd.Process.Pid
}

func actor(args ...string) server.Spec {
	self, _ := os.Executable()
	return server.Spec{Command: append([]string{self, actorFlag}, args...)}
}

func actorCommand(args ...string) *exec.Cmd {
	argv := actor(args...).Command
	return exec.Command(argv[0], argv[1:]...)
}

func message(t testing.TB, line string) jsonrpc.Message {
	t.Helper()
	m, err := jsonrpc.Parse([]byte(line))
	if err != nil {
		t.Fatal(err)
	}
	return m
}
