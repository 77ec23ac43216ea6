package journal

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/usage"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestASessionIsOnRecordWithinASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home := newHome(t)
		j := open(home, "db", nil)
		defer j.Close()
		j.MeasureMemory(func(pid int) int64 { return int64(pid) << 20 })
		j.BeginSession()
		j.Publish(server.Status{State: server.Starting, Listed: true})
		pass(700 * time.Millisecond)
		j.Publish(server.Status{State: server.Ready, Listed: true, ReadyIn: 750 * time.Millisecond, PID: 7})
		j.RecordStart(750 * time.Millisecond)
		pass(time.Minute)
		j.RecordCall(Call{Tool: "query", Took: time.Millisecond, Held: 5, RequestBytes: 10, ResultBytes: 20})
		j.RecordCall(Call{Tool: "query", Took: time.Second, Outcome: Errored})
		j.RecordCall(Call{Tool: token})
		pass(eventually)

		span := usage.OfEntry(home, j.server)
		query := span.Tool("query")
		testkit.Equal(t, "sessions: all, started, used, lacking", fmt.Sprint(span.Sessions, span.SessionsStarted, span.SessionsUsed, span.SessionsLacking), "1 1 1 0")
		testkit.Equal(t, "start, hidden, memory", fmt.Sprint(span.Starts.Max, span.BootHidden, span.MemoryBytes>>20), "750ms 700ms 7")
		testkit.Equal(t, "query", fmt.Sprint(query.Calls(), query.Errors(), query.Took.Max, query.Held, query.RequestBytes, query.ResultBytes), "2 1 1ms 5ns 10 20")
		testkit.Equal(t, "calls under a masked name", span.Tool("[redacted]").Calls(), 1)
	})
}

func TestOnlyAClientsSessionCounts(t *testing.T) {
	home := newHome(t)
	for _, begun := range []bool{false, true} {
		j := open(home, "db", nil)
		if begun {
			j.BeginSession()
		}
		j.Publish(server.Status{State: server.Starting, Listed: true, StandIn: true})
		j.RecordAbsence()
		j.Close()
	}
	spans, _ := usage.Read(home, "db", time.Time{})
	testkit.Equal(t, "sessions, and those lacking", [2]int{spans[0].Sessions, spans[0].SessionsLacking}, [2]int{1, 1})
}

func TestAFailedStartIsRememberedForItsFolder(t *testing.T) {
	home := newHome(t)
	session := func(folder string, act func(*Journal)) (failedBefore bool) {
		j := Open(home, server.Spec{Name: "db", Dir: folder}, nil, nil)
		defer j.Close()
		failedBefore = j.LastStartFailed()
		act(j)
		return failedBefore
	}
	succeed := func(j *Journal) {
		j.Publish(server.Status{State: server.Ready})
		testkit.Equal(t, "just after a good start", j.LastStartFailed(), false)
	}
	fail := func(j *Journal) {
		j.RecordFailedStart()
		testkit.Equal(t, "just after a failed start", j.LastStartFailed(), true)
	}
	testkit.Equal(t, "at first", session("/a", fail), false)
	testkit.Equal(t, "in another folder", session("/b", succeed), false)
	testkit.Equal(t, "in the next session", session("/a", succeed), true)
	testkit.Equal(t, "after that", session("/a", succeed), false)
}

func TestUnusedLately(t *testing.T) {
	// A session used the server (u), did not (-), is still running (r), or was another project's (o).
	for sessions, want := range map[string]bool{"--": false, "---": true, "u---": true, "-u--": false, "---u": false, "--r": false, "--r-": true, "--o": false} {
		home := newHome(t)
		for _, kind := range sessions {
			j := open(home, "db", nil)
			defer j.Close()
			if kind == 'o' {
				j.SetProject("other")
			}
			j.BeginSession()
			j.Publish(server.Status{State: server.Idle})
			if kind == 'u' {
				j.RecordUse()
			}
			j.Sync()
			if kind != 'r' {
				j.Close()
			}
		}
		j := open(home, "db", nil)
		testkit.Equal(t, sessions, j.UnusedLately(), want)
		j.Close()
	}
}

func TestNoticesTellEachThingOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home := newHome(t)
		j := open(home, "db", nil)
		defer j.Close()
		var cursor time.Time
		news := func() (lines string) {
			pass(time.Second)
			notices, err := Notices(home, cursor)
			testkit.Equal(t, "reading", err, nil)
			for _, notice := range notices {
				lines += notice.Server + " " + notice.Text
				cursor = notice.Time
			}
			return lines
		}
		j.RecordTools([]jsonrpc.Value{jsonrpc.Value(`{"name":"a"}`)})
		testkit.Equal(t, "after the first list", news(), "")
		j.RecordTools([]jsonrpc.Value{jsonrpc.Value(`{"name":"b"}`)})
		testkit.Equal(t, "after a change", news(), "db has different tools: gained b; lost a")
		j.Incident(server.Status{State: server.Restarting, Cause: "exited"})
		testkit.Equal(t, "after a crash", news(), "db failed, and is being restarted: exited")
		j.Publish(server.Status{State: server.Failed, Cause: "exited again"})
		testkit.Equal(t, "after giving up", news(), "db has failed: exited again")
		testkit.Equal(t, "later", news(), "")
	})
}

// A caller is a session with calls in flight.
type caller struct {
	*Journal
	mu      sync.Mutex
	flights []Flight
}

// newCaller opens a session whose tool "query" has so many recorded calls, of which one took slowest.
func newCaller(home state.Dir, recorded int, slowest time.Duration) *caller {
	c := &caller{Journal: open(home, "db", nil)}
	c.WatchCalls(func() []Flight {
		c.mu.Lock()
		defer c.mu.Unlock()
		return append([]Flight{}, c.flights...)
	})
	c.Publish(server.Status{State: server.Ready})
	for i := range recorded {
		c.RecordCall(Call{Tool: "query", Took: slowest / time.Duration(i+1)})
	}
	return c
}

func (c *caller) set(flights ...Flight) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.flights = flights
	c.CountCall()
}

func TestWhenACallIsOverdue(t *testing.T) {
	for _, c := range []struct {
		recorded       int
		slowest, limit time.Duration
	}{
		{20, 50 * time.Millisecond, 30 * time.Second},
		{20, time.Minute, 3 * time.Minute},
		{19, 50 * time.Millisecond, 10 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			home := newHome(t)
			session := newCaller(home, c.recorded, c.slowest)
			defer session.Close()
			sent := time.Now()
			session.set(Flight{ID: 1, Tool: "query", Sent: sent}, Flight{ID: 2, Tool: "query", Sent: sent})
			pass(c.limit - 1)
			row := mustRows(t, home)[0]
			testkit.Equal(t, "calls in flight", len(row.InFlight), 2)
			testkit.Equal(t, "unwell before the limit", row.Unwell(), false)
			pass(nextLook + 1)
			row = mustRows(t, home)[0]
			testkit.Equal(t, "unwell after it", row.Unwell(), true)
			testkit.Equal(t, "in flight for", row.InFlight[0].ForMS, float64((c.limit + nextLook).Milliseconds()))

			pass(time.Minute)
			session.set()
			session.RecordCall(Call{Tool: "query", Took: time.Since(sent)})
			pass(2 * nextLook)
			failures, _ := Failures(home, time.Time{})
			if len(failures) != 1 || failures[0].State != Overdue || failures[0].Tool != "query" || failures[0].Recovered.IsZero() {
				t.Errorf("failures = %+v", failures)
			}
			testkit.Equal(t, "lines in the log", strings.Count(next(t, OpenLog(home, "db")), `overdue: a call to "query"`), 1)
			testkit.Equal(t, "calls in flight at the end", len(mustRows(t, home)[0].InFlight), 0)
			testkit.Equal(t, "still looking", session.armed.Load(), false)
		})
	}
}

func TestProgressAndWaitingForTheClientAreNoSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		home := newHome(t)
		session := newCaller(home, 20, time.Millisecond)
		defer session.Close()
		sent := time.Now()
		for range 5 {
			session.set(Flight{ID: 1, Tool: "query", Sent: sent, Heard: time.Now()}, Flight{ID: 2, Tool: "query", Sent: sent, Excused: true})
			pass(25 * time.Second)
		}
		failures, _ := Failures(home, time.Time{})
		testkit.Equal(t, "failures", len(failures), 0)
		pass(7 * time.Second)
		calls := mustRows(t, home)[0].InFlight
		testkit.Equal(t, "which are overdue", [2]bool{calls[0].Overdue, calls[1].Overdue}, [2]bool{true, false})
	})
}

func TestFilesOfTheFirstReleaseAreRead(t *testing.T) {
	home := newHome(t)
	const failure = `{"version":1,"time":"2027-01-02T03:04:05Z","server":"db","state":"failed","cause":"exited","client":"c","folder":"/p","restarts":4,` +
		`"session":"0123456789abcdef-1","preheat_pid":5,"parent_pid":4}` + "\n"
	testkit.Equal(t, "writing", home.Write("logs", "failures.jsonl", []byte(failure)), nil)
	testkit.Equal(t, "writing", home.Write("history", "entry.json", []byte(`{"version":1,"starts_ms":[1.5,2000]}`)), nil)
	failures, _ := Failures(home, time.Time{})
	if len(failures) != 1 || failures[0].Restarts != 4 || failures[0].PreheatPID != 5 {
		t.Errorf("failures = %+v", failures)
	}
	testkit.Equal(t, "starts", fmt.Sprint(Starts(home, "entry")), "[1.5ms 2s]")
}

func TestAnEndingSessionLeavesADeletedFolderDeleted(t *testing.T) {
	home := newHome(t)
	j := open(home, "db", nil)
	j.Publish(server.Status{State: server.Ready})
	j.Sync()
	err := os.RemoveAll(home.Path())
	if err != nil {
		j.Close()
		t.Skip("this system cannot delete a folder that is in use")
	}
	j.Close()
	_, err = os.Stat(home.Path())
	testkit.Equal(t, "it is still gone", os.IsNotExist(err), true)
}

func BenchmarkRecordCall(b *testing.B) {
	j := newCaller(state.Dir(b.TempDir()), 0, 0)
	defer j.Close()
	b.ReportAllocs()
	for b.Loop() {
		j.CountCall()
		j.RecordCall(Call{Tool: "query", Took: 40 * time.Microsecond, RequestBytes: 100, ResultBytes: 100})
	}
}
