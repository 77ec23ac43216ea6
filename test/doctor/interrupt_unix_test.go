//go:build unix

package doctor_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// interrupt runs preheat and presses Ctrl-C once the moment has come.
func (u *user) interrupt(moment func() bool, args ...string) testkit.Outcome {
	var stdout, stderr bytes.Buffer
	cmd := u.command(args...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Start(); err != nil {
		u.Fatal(err)
	}
	u.Cleanup(func() { _ = cmd.Process.Kill() })
	testkit.Eventually(u.T, "it is under way", moment)
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		u.Fatal(err)
	}
	_ = cmd.Wait() // the status says it
	return testkit.Outcome{Stdout: stdout.String(), Stderr: stderr.String(), Status: cmd.ProcessState.ExitCode()}
}

func TestInterruptedProfileKeepsItsSamplesAndWritesNothing(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	u.configure(claude, u.mock("a", "--init", "20ms", "--record", record.Path))
	before := u.read(claude)
	outcome := u.interrupt(func() bool { return len(record.Starts()) > 2 },
		"profile", "--json", "--sessions", "10000", "--calls", "1", "--call", "a/a_query", "--write", "--yes")
	f := decode[figures](u, outcome)
	if s := f.Servers[0]; !f.Interrupted || s.Connect.N < 2 || s.Failure != "" {
		t.Errorf("got %+v, want an interrupted profile with samples and no failure", f)
	}
	testkit.Has(t, outcome.Stderr, "nothing was written")
	testkit.Equal(t, "the file", u.read(claude), before)
	testkit.Gone(t, record.Starts()...)
}

func TestInterruptedDoctorReportsWhatItHas(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	u.configure(claude, u.mock("hung", "--fault", "hang", "--record", record.Path), entry("launcher", "npx"))
	outcome := u.interrupt(func() bool { return len(record.Starts()) == 1 }, "doctor", "--timeout", "1m")
	testkit.Has(t, outcome.Stdout, "[not-checked]", "[no-package]", "(interrupted)")
	testkit.Equal(t, "called stuck", strings.Contains(outcome.Stdout, "stuck"), false)
	testkit.Gone(t, record.Starts()...)
}
