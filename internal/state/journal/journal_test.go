package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const token = "tok-0123456789"

func newHome(t *testing.T) state.Dir { return state.Dir(filepath.Join(t.TempDir(), "home")) }

func open(h state.Dir, name string, stderr io.Writer) *Journal {
	s := server.Spec{Name: name, Command: []string{"server"}, Dir: "/project", Env: []string{"API_TOKEN=" + token}}
	return Open(h, s, s.Secrets(), stderr)
}

// pass lets fake time go by, and the work that falls due in it finish.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func mustRows(t *testing.T, h state.Dir) []Row {
	t.Helper()
	rows, err := Rows(h)
	if err != nil {
		t.Fatal(err)
	}
	return rows
}

func next(t *testing.T, log *Log) string {
	t.Helper()
	lines, err := log.Next()
	if err != nil {
		t.Fatal(err)
	}
	return string(lines)
}

type screen struct {
	sync.Mutex
	strings.Builder
}

func (s *screen) Write(p []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	return s.Builder.Write(p)
}

func TestRowFollowsTheServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t)
		db := open(h, "db", nil)
		search := open(h, "search", nil)
		search.Publish(server.Status{State: server.Starting})
		db.Publish(server.Status{State: server.Ready, Client: "codex", ReadyIn: 1500 * time.Microsecond, Restarts: 1, PID: 7})
		db.Eventf("ready")
		db.RecordStart(time.Second)
		pass(soon - 1)
		if _, err := os.Stat(h.Path()); err == nil {
			t.Error("the disk was touched while a launch could still be answering")
		}
		pass(1)
		db.CountCall()
		db.CountCall()
		pass(eventually)
		rows := mustRows(t, h)
		if len(rows) != 2 || rows[1].State != server.Starting {
			t.Fatalf("rows = %+v", rows)
		}
		got := rows[0]
		if got.Server != "db" || got.Client != "codex" || got.Folder != "/project" || got.ReadyMS != 1.5 ||
			got.Restarts != 1 || got.Calls != 2 || got.PID != 7 {
			t.Errorf("row = %+v", got)
		}
		if db.flusher.timer != nil {
			t.Error("a timer runs while nothing happens")
		}
		db.Close()
		if rows := mustRows(t, h); len(rows) != 1 || rows[0].Server != "search" {
			t.Errorf("after one Close, rows = %+v", rows)
		}
		search.Close()
		if left := h.OwnFiles(statusFolder); len(left) != 0 {
			t.Errorf("%s is left behind", left[0].Name())
		}
	})
}

func TestRowReturnsAfterTheHomeIsDeleted(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a home in use cannot be deleted")
	}
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t)
		j := open(h, "db", nil)
		defer j.Close()
		j.Publish(server.Status{State: server.Ready})
		pass(soon)
		if err := os.RemoveAll(h.Path()); err != nil {
			t.Fatal(err)
		}
		j.CountCall()
		pass(eventually)
		if rows := mustRows(t, h); len(rows) != 1 {
			t.Errorf("rows = %+v", rows)
		}
	})
}

func TestNothingKeepsASecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t)
		stderr := new(screen)
		j := open(h, "db", stderr)
		j.Stderr([]byte("bad token " + token + "\r\n"))
		j.Stderr([]byte("coloured tok-\x1b[1m0123456789"))
		for cut := range len(token) {
			j.Noise([]byte(strings.Repeat("x", maxLine-cut) + token + strings.Repeat("x", maxSecret-len(token)) + token + "x"))
		}
		pass(soon)
		j.Eventf("sent %s", token)
		j.Warn(errors.New("refused " + token))
		status := server.Status{State: server.Failed, Cause: "exited: " + token}
		j.Publish(status)
		j.Incident(status)
		pass(soon)
		all := j.Tail()
		err := filepath.WalkDir(h.Path(), func(path string, entry fs.DirEntry, err error) error {
			if info, _ := entry.Info(); runtime.GOOS != "windows" && info.Mode()&0o077 != 0 {
				t.Errorf("%s is open to others", path)
			}
			data, _ := os.ReadFile(path)
			all += string(data)
			return err
		})
		j.Close()
		if want := "bad token [redacted]\ncoloured [redacted]\npreheat: refused [redacted]\n"; err != nil || stderr.String() != want {
			t.Errorf("stderr = %q, %v", stderr.String(), err)
		}
		if strings.Contains(all, token[:3]+"-") || strings.Count(all, "exited: [redacted]") != 2 {
			t.Errorf("stored: %s", strings.ReplaceAll(all, "xx", ""))
		}
	})
}

func TestUnreadStderrBlocksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		j := open("", "db", writer)
		for i := range 300_000 {
			j.Stderr(fmt.Appendf(nil, "line %d", i))
		}
		j.Close()
		go func() {
			j.stderr.drain(time.Hour)
			_ = writer.Close()
		}()
		got, _ := io.ReadAll(reader)
		if len(got) > 2*maxQueued || !strings.Contains(string(got), "lines dropped") || !strings.Contains(string(got), "line 299999\n") {
			t.Errorf("a late reader got %d bytes, ending in %q", len(got), got[len(got)-100:])
		}
	})
}

func TestAFloodIsRedactedCountedAndCopiedInBulk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lines = 100_000
		h := newHome(t)
		stderr := new(screen)
		j := open(h, "db", stderr)
		line := []byte("refused " + token + " at postgres://app:pw@db")
		// A disk that cannot keep up.
		j.flusher.writing.Lock()
		allocations := testing.AllocsPerRun(1, func() { // which runs twice
			for range lines / 2 {
				j.Stderr(line)
			}
		})
		j.flusher.writing.Unlock()
		j.Close()
		log := next(t, OpenLog(h, "db"))
		dropped := 0
		_, _ = fmt.Sscan(log[strings.Index(log, "preheat [")+len("preheat ["):], &dropped)
		if kept := strings.Count(log, "stderr  refused [redacted] at postgres://[redacted]@db\n"); kept == 0 || kept+dropped != lines {
			t.Errorf("%d lines were kept and %d dropped, of %d", kept, dropped, lines)
		}
		if passed := stderr.String(); passed == "" || strings.Contains(passed, token) || allocations > lines/10 {
			t.Errorf("%v allocations; passed on %.100q", allocations, passed)
		}
	})
}

func TestUnusableHomeCostsOneLine(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, h := range []state.Dir{state.Dir(file), ""} {
		warnedHomes.Clear()
		stderr := new(screen)
		for _, name := range []string{"db", "search"} {
			j := open(h, name, stderr)
			j.Publish(server.Status{State: server.Ready})
			j.Incident(server.Status{State: server.Failed})
			j.RecordStart(time.Second)
			j.Eventf("ready")
			j.Warn(fmt.Errorf("cannot cache: %w", h.Write("catalog", name, nil)))
			j.Close()
		}
		if got := stderr.String(); strings.Count(got, "\n") != 1 || !strings.HasPrefix(got, "preheat: ") {
			t.Errorf("home %q: stderr = %q", h, got)
		}
	}
}

func TestTailKeepsTheErrorOfACrash(t *testing.T) {
	j := open("", "db", nil)
	defer j.Close()
	j.Stderr([]byte("an earlier process"))
	j.ResetTail()
	j.Noise([]byte("booting"))
	crash := "    ^\n\n\x1b[31mError: DATABASE_URL is not set\x1b[0m\n" + strings.Repeat("    at main (index.js:1:1)\n", 9) + "}\nNode.js v22\n"
	for line := range strings.Lines(crash) {
		j.Stderr([]byte(line))
	}
	const want = "booting | Error: DATABASE_URL is not set | Node.js v22"
	if got := j.Tail(); got != want {
		t.Errorf("Tail = %q, want %q", got, want)
	}
}

func TestStartHistory(t *testing.T) {
	h := newHome(t)
	var want []time.Duration
	for i := range maxStarts + 3 {
		j := open(h, "db", nil)
		want = lastOf(append(want, time.Duration(i+1)*time.Millisecond), maxStarts)
		j.RecordStart(want[len(want)-1])
		if got := j.Starts(); !slices.Equal(got, want) {
			t.Fatalf("Starts = %v, want %v", got, want)
		}
		j.Close()
	}
	other := open(h, "search", nil)
	damaged := open(h, "db", nil)
	defer other.Close()
	defer damaged.Close()
	if err := h.Write(historyFolder, damaged.server.ID()+".json", []byte(`{"version":1,"starts_ms":[1,`)); err != nil {
		t.Fatal(err)
	}
	if len(other.Starts())+len(damaged.Starts()) != 0 {
		t.Errorf("another entry has %v, a damaged one %v", other.Starts(), damaged.Starts())
	}
}

func TestFailuresAreBoundedAndOutliveATornLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t)
		if err := h.Write(logsFolder, failuresFile.name, []byte(`{"version":1,"time":"20`)); err != nil {
			t.Fatal(err)
		}
		j := open(h, "db", nil)
		defer j.Close()
		began := time.Now().Add(-1)
		j.Incident(server.Status{State: server.Failed, Cause: "first"})
		pass(soon)
		if got, err := Failures(h, began); len(got) != 1 || got[0].Cause != "first" {
			t.Fatalf("Failures = %+v, %v", got, err)
		}
		for i := range 400 {
			j.Incident(server.Status{State: server.Failed, Cause: strings.Repeat("x", 5000), Restarts: i})
			pass(time.Millisecond)
		}
		pass(soon)
		got, _ := Failures(h, began)
		if len(got) > int(2*failuresFile.limit/2000) || got[0].Restarts != 399 {
			t.Errorf("%d failures are kept, the newest being number %d", len(got), got[0].Restarts)
		}
	})
}

func TestAFailureTellsHowItEnded(t *testing.T) {
	// Each step takes a second. One with a ! is also an incident, and "late" starts behind a stand-in.
	for steps, want := range map[string]string{
		"starting ready stopped":                    "",
		"restarting! ready stopped":                 "restarting, back after 1s;",
		"restarting! restarting failed stopped":     "failed;",
		"restarting! ready restarting ready failed": "failed;",
		"restarting! ready restarting! stopped":     "restarting;restarting, back after 1s;",
		"late stopped":                              "starting;",
		"late ready":                                "starting, back after 1s;",
		"late failed!":                              "failed;",
	} {
		synctest.Test(t, func(t *testing.T) {
			h := newHome(t)
			j := open(h, "db", nil)
			for step := range strings.FieldsSeq(steps) {
				state, isIncident := strings.CutSuffix(strings.Replace(step, "late", "starting", 1), "!")
				status := server.Status{State: server.State(state), StandIn: step == "late"}
				j.Publish(status)
				if isIncident {
					j.Incident(status)
				}
				pass(time.Second)
			}
			j.Close()
			failures, _ := Failures(h, time.Time{})
			var got string
			for _, f := range failures {
				got += string(f.State)
				if !f.Recovered.IsZero() {
					got += fmt.Sprint(", back after ", f.Recovered.Sub(f.Time))
				}
				got += ";"
			}
			if got != want {
				t.Errorf("%s: recorded %q, want %q", steps, got, want)
			}
		})
	}
}

func BenchmarkOpenAndPublish(b *testing.B) {
	s := server.Spec{Name: "db", Env: os.Environ()}
	for b.Loop() {
		j := Open("", s, s.Secrets(), nil)
		j.Eventf("starting")
		j.Publish(server.Status{State: server.Starting})
		j.flusher.stopTimer()
	}
}

func BenchmarkStderrFlood(b *testing.B) {
	j := open(state.Dir(b.TempDir()), "db", io.Discard)
	defer j.Close()
	line := []byte("DEBUG worker 3 handled request number 1234567 for nobody")
	b.ReportAllocs()
	for b.Loop() {
		j.Stderr(line)
	}
}
