package hook

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// row is a server in a preheat process, whose client has its tools if it has any.
func row(process int, name string, state server.State, tools int) journal.Row {
	return journal.Row{
		Server: name, State: state, Tools: tools, Listed: tools > 0, Started: time.Now(), Entry: server.Spec{Name: name}.ID(),
		Origin: journal.Origin{PreheatPID: process},
	}
}

func TestWhenTheWaitEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ab := []string{"a", "b"}
		a := []string{"a"}
		all := []string{"all"}
		aReady := row(1, "a", server.Ready, 1)
		aStarting := row(1, "a", server.Starting, 1)
		bStarting := row(2, "b", server.Starting, 1)
		lazy := row(1, "a", server.Idle, 1)
		lazy.Start = server.Lazy
		deferred := row(1, "a", server.Idle, 1)
		deferred.Start = server.Auto
		stuck := row(1, "a", server.Stuck, 1)
		known := []state.Dir{state.Dir(t.TempDir())}
		earlier := journal.Open(known[0], server.Spec{Name: "a"}, nil, nil)
		earlier.RecordStart(40 * time.Second)
		earlier.Close()
		type rows = []journal.Row
		for name, c := range map[string]struct {
			gate    Gate
			rows    rows
			after   time.Duration
			missing string
		}{
			"nothing is configured":       {},
			"listed is enough":            {Gate{Shims: ab}, rows{aStarting, bStarting}, 0, ""},
			"one shim never comes":        {Gate{Shims: ab}, rows{aReady}, listWait, "b stopped"},
			"nor will it after /clear":    {Gate{Shims: ab, Client: Client{Underway: true}}, rows{aReady}, 0, ""},
			"a deadline shortens that":    {Gate{Shims: ab, Deadline: time.Second}, rows{aReady}, time.Second, "b stopped"},
			"but does not lengthen it":    {Gate{Shims: ab, Deadline: time.Minute}, rows{aReady}, listWait, "b stopped"},
			"a stranger is no substitute": {Gate{Shims: a}, rows{bStarting}, listWait, "a stopped"},
			"no catalogue":                {Gate{Shims: a}, rows{row(1, "a", server.Starting, 0)}, listWait, "a starting"},
			"a client too busy to list":   {Gate{Shims: a}, rows{row(1, "a", server.Ready, 0)}, listWait, "a ready"},
			"a failure ends it":           {Gate{Shims: a}, rows{row(1, "a", server.Failed, 0)}, 0, "a failed"},
			"the gateway has not come":    {Gate{Shims: a, Gateways: all}, rows{aReady}, listWait, "all stopped"},
			"the gateway has listed":      {Gate{Gateways: all}, rows{aStarting, row(1, "c", server.Starting, 0)}, 0, "c starting"},
			"needed and ready":            {Gate{Shims: ab, Need: a}, rows{aReady, bStarting}, 0, ""},
			"needed and not listed":       {Gate{Shims: a, Need: a, Deadline: time.Second}, rows{row(1, "a", server.Ready, 0)}, time.Second, "a ready"},
			"needed and lazy":             {Gate{Shims: a, Need: a}, rows{lazy}, 0, ""},
			"needed and deferred":         {Gate{Shims: a, Need: a}, rows{deferred}, 0, ""},
			"needed and slow":             {Gate{Shims: a, Need: a}, rows{aStarting}, 50 * time.Second, "a starting"},
			"needed by a deadline":        {Gate{Shims: a, Need: a, Deadline: 7 * time.Second}, rows{aStarting}, 7 * time.Second, "a starting"},
			"stuck on its first start":    {Gate{Shims: a, Need: a}, rows{stuck}, 50 * time.Second, "a stuck"},
			"stuck against its record":    {Gate{Homes: known, Shims: a, Need: a}, rows{stuck}, 0, "a stuck"},
			"slow by its record":          {Gate{Homes: known, Shims: a, Need: a}, rows{aStarting}, 2 * time.Minute, "a starting"},
			"needed and never started":    {Gate{Shims: a, Need: a}, nil, appearWait, "a stopped"},
			"a gateway is needed whole":   {Gate{Gateways: all, Need: all}, rows{aReady, row(1, "c", server.Starting, 1)}, 50 * time.Second, "c starting"},
			"needed but not configured":   {Gate{Need: a}, nil, 0, "a unknown"},
		} {
			_, early := c.gate.assess(c.rows, c.after-1)
			missing, settled := c.gate.assess(c.rows, c.after)
			var got string
			for _, m := range missing {
				got += m.Server + " " + string(m.State)
			}
			if !settled || early && c.after > 0 || got != c.missing {
				t.Errorf("%s: over before %v: %v; over then: %v; missing: %q", name, c.after, early, settled, got)
			}
		}
	})
}

func TestWaitWatchesOnlyItsOwnClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := state.Dir(t.TempDir())
		j := journal.Open(h, server.Spec{Name: "a"}, nil, nil)
		defer j.Close()
		time.AfterFunc(300*time.Millisecond, func() { j.Publish(server.Status{State: server.Starting, Listed: true, Tools: 1}) })
		for _, c := range []struct {
			what    string
			pid     int
			want    time.Duration
			missing int
		}{
			{"the list and as long again to take it in", os.Getppid(), 600 * time.Millisecond, 0},
			{"nothing, since the list is old", os.Getppid(), 0, 0},
			{"another client's shim, in vain", -1, listWait, 1},
		} {
			began := time.Now()
			missing := Gate{Homes: []state.Dir{h}, Client: Client{PID: c.pid}, Shims: []string{"a"}}.Wait(began)
			took := time.Since(began)
			if len(missing) != c.missing || took != c.want {
				t.Errorf("waiting for %s: %v after %v", c.what, missing, took)
			}
		}
	})
}

func TestALateListStillGetsItsGrace(t *testing.T) {
	const late = 1800 * time.Millisecond
	for name, c := range map[string]struct {
		need          []string
		listed, ended time.Duration
		missing       int
	}{
		"late":                  {nil, late, late + maxGrace, 0},
		"too late":              {nil, listWait + time.Second, listWait, 1},
		"late, but it's needed": {[]string{"a"}, late, late + maxGrace, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := state.Dir(t.TempDir())
			j := journal.Open(h, server.Spec{Name: "a"}, nil, nil)
			defer j.Close()
			j.Publish(server.Status{State: server.Ready})
			synctest.Wait()
			time.AfterFunc(c.listed, func() { j.Publish(server.Status{State: server.Ready, Listed: true, Tools: 1}) })
			began := time.Now()
			missing := Gate{Homes: []state.Dir{h}, Client: Client{PID: os.Getppid()}, Shims: []string{"a"}, Need: c.need}.Wait(began)
			took := time.Since(began)
			if len(missing) != c.missing || took != c.ended {
				t.Errorf("%s: %v after %v", name, missing, took)
			}
		})
	}
}

func TestRemoteServersGetTimeToComeFromTheClientsCache(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for want, gate := range map[time.Duration]Gate{0: {}, remoteGrace: {Remote: true}} {
			began := time.Now()
			gate.Wait(began)
			testkit.Equal(t, "the wait", time.Since(began), want)
		}
	})
}

func TestOwnsBySession(t *testing.T) {
	c := Client{PID: 10, Session: "s1"}
	behindLauncher := journal.Origin{ParentPID: 11, ClientSession: "s1"}
	if !c.owns(behindLauncher, "claude-code") || c.owns(behindLauncher, "preheat") || (Client{PID: 10}).owns(journal.Origin{}, "") {
		t.Error("the session's id is not matched as it should be")
	}
}

func TestReadClient(t *testing.T) {
	t.Setenv("CLAUDE_PID", "42")
	t.Setenv("CLAUDE_PROJECT_DIR", "")
	t.Setenv("CLAUDE_CODE_SESSION_ID", "from-env")
	synctest.Test(t, func(t *testing.T) {
		silent, writer := io.Pipe()
		defer writer.Close()
		for stdin, want := range map[io.Reader]Client{
			strings.NewReader(`{"session_id":"s1","cwd":"/p","source":"compact"}`): {PID: 42, Session: "s1", Folder: "/p", Underway: true},
			strings.NewReader(`not JSON`):                                          {PID: 42, Session: "from-env"},
			silent:                                                                 {PID: 42, Session: "from-env"},
		} {
			got := ReadClient(stdin)
			if got != want {
				t.Errorf("ReadClient = %+v, want %+v", got, want)
			}
		}
	})
}

func TestReport(t *testing.T) {
	testkit.Equal(t, "the reply when all is well", Report(nil, nil), Reply{})
	encoded, _ := json.Marshal(Report(nil, errors.Join(errors.New("unknown flag"), errors.New("no such file"))))
	testkit.Equal(t, "the reply", string(encoded), `{"systemMessage":"preheat hook claude: unknown flag; no such file"}`)

	many := make([]server.Missing, 100)
	for i := range many {
		many[i] = server.Missing{Server: "db", State: server.Failed, Cause: "\x1b[2J" + strings.Repeat("x", 2000)}
	}
	reply := Report(many, nil)
	for _, said := range []string{reply.ForUser, reply.ForModel.Text} {
		if len(said) > 10_000 || !strings.Contains(said, `- "db" (failed): xxx`) {
			t.Errorf("%d bytes: %.200q", len(said), said)
		}
	}
}

func TestOnlyThePersonGetsWhatAServerPrinted(t *testing.T) {
	reply := Report([]server.Missing{{Server: "db", State: server.Failed, Cause: "exited with status 3" + server.OutputMark + "pw=abc"}}, nil)
	testkit.Has(t, reply.ForUser, "status 3", "pw=abc")
	testkit.Has(t, reply.ForModel.Text, "status 3", "preheat logs")
	testkit.Lacks(t, reply.ForModel.Text, "pw=abc")
}

func TestNewsTakesOneLineForEachServer(t *testing.T) {
	testkit.Equal(t, "the news", summarize([]journal.Notice{
		{Server: "db", Text: "failed, and is being restarted", Failure: true},
		{Server: "ci", Text: "has different tools: gained\na"},
		{Server: "db", Text: "has different tools: lost b"},
		{Server: "db", Text: "has failed", Failure: true},
	}), "preheat: ci has different tools: gained a\npreheat: db has different tools: lost b, and has failed")
}

func TestOnlyAnMCPMessageShowsAServer(t *testing.T) {
	for input, want := range map[string]bool{
		`{"jsonrpc":"2.0","id":0,"method":"initialize"}` + "\n{":                 true,
		`{"hook_event_name":"PreToolUse","tool_input":{"jsonrpc":"2.0"}}` + "\n": false,
		"": false,
	} {
		testkit.Equal(t, input, isMessage([]byte(input)), want)
	}
}
