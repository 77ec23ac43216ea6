//go:build unix

package journal

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func alarmed(t *testing.T, script string, stderr *screen) (*Journal, string) {
	s := server.Spec{Name: "db", Dir: t.TempDir(), Env: append(os.Environ(), "API_TOKEN="+token)}
	s.OnFailure = script
	return Open(newHome(t), s, s.Secrets(), stderr), s.Dir
}

func TestAlarmGetsOutWhenTheSessionEndsAtOnce(t *testing.T) {
	j, dir := alarmed(t, "cat >part; mv part event", new(screen))
	j.Incident(server.Status{State: server.Failed, Cause: "exited: $(touch injected) " + token, Client: "codex"})
	j.Close()
	var event Failure
	testkit.Eventually(t, "the event", func() bool {
		data, _ := os.ReadFile(filepath.Join(dir, "event"))
		return json.Unmarshal(data, &event) == nil
	})
	if event.Server != "db" || event.State != server.Failed || event.Client != "codex" || event.Folder != dir ||
		event.Cause != "exited: $(touch injected) [redacted]" {
		t.Errorf("event = %+v", event)
	}
}

func TestHangingAlarmsAreBounded(t *testing.T) {
	stderr := new(screen)
	j, dir := alarmed(t, "while [ ! -e release ]; do sleep 0.05; done", stderr)
	for range maxAlarms + 3 {
		j.Incident(server.Status{State: server.Failed})
	}
	j.incidents.alarm.starting.Wait()
	j.Close()
	if got := stderr.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "8 earlier runs have not ended") {
		t.Errorf("stderr = %q", got)
	}
	if err := os.WriteFile(filepath.Join(dir, "release"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "every command to be reaped", func() bool { return j.incidents.alarm.running.Load() == 0 })
}

func TestFailingAlarmIsLogged(t *testing.T) {
	j, _ := alarmed(t, "echo no route to $API_TOKEN >&2; exit 7", new(screen))
	defer j.Close()
	j.Incident(server.Status{State: server.Failed})
	testkit.Eventually(t, "its exit status in the log", func() bool {
		lines, _ := OpenLog(j.home, "db").Next()
		return strings.Contains(string(lines), "exit status 7: no route to [redacted]")
	})
}
