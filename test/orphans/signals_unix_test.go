//go:build unix

package orphans

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func signals() map[string]ending {
	if signal.Ignored(syscall.SIGHUP) { // a handler keeps what the tests start from inheriting that
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	return map[string]ending{
		"SIGINT":               func(s session) error { return s.preheat.Signal(syscall.SIGINT) },
		"SIGTERM":              func(s session) error { return s.preheat.Signal(syscall.SIGTERM) },
		"SIGHUP to the group":  func(s session) error { return syscall.Kill(-s.client.Pid, syscall.SIGHUP) },
		"SIGKILL to the group": func(s session) error { return syscall.Kill(-s.client.Pid, syscall.SIGKILL) },
		"SIGKILL soon after SIGINT": func(s session) error { // as Claude Code does it
			time.AfterFunc(500*time.Millisecond, func() { _ = s.preheat.Kill() })
			return s.preheat.Signal(syscall.SIGINT)
		},
	}
}

// underNohup starts a shim with the signals ignored that a script's `nohup ... &` has ignored.
func underNohup(t *testing.T, server []string) *testkit.Client {
	shim := testkit.Command(t, testkit.Home(t), append([]string{"run", "--"}, server...)...)
	cmd := exec.Command("sh", append([]string{"-c", `trap '' HUP INT; exec "$@"`, "sh"}, shim.Args...)...)
	cmd.Env = shim.Env
	return testkit.Start(t, cmd)
}

func TestASessionUnderNohupOutlivesAHangUp(t *testing.T) {
	t.Parallel()
	c := underNohup(t, testkit.Mock(t, "db", "--tool", "100ms"))
	c.Initialize()
	for round := range 3 {
		echo := fmt.Sprint("round ", round)
		testkit.Equal(t, "the answer", testkit.Text(c.Call("db_query", `{"echo":"`+echo+`"}`)), echo)
		check(t, c.Cmd.Process.Signal(syscall.SIGHUP))
	}
}

func TestAnEarlyInterruptIsNotLostInABackgroundJob(t *testing.T) {
	t.Parallel()
	for range 10 {
		c := underNohup(t, testkit.Mock(t, "db"))
		c.Request("ping", "")
		check(t, c.Cmd.Process.Signal(syscall.SIGINT))
		c.Wait()
	}
}
