package auto

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport"
)

func TestOnlyAnExactAndRecentCatalogueStandsForItsServer(t *testing.T) {
	now := time.Now()
	for want, change := range map[reason]func(*catalog.Catalogue){
		unused:      func(c *catalog.Catalogue) { c.Confirmed = now.Add(-23 * time.Hour) },
		unconfirmed: func(c *catalog.Catalogue) { c.Confirmed = now.Add(-25 * time.Hour) },
		notExact:    func(c *catalog.Catalogue) { c.Borrowed = true },
		hasChannel: func(c *catalog.Catalogue) {
			c.Handshake = c.Handshake.Set(jsonrpc.EmptyObject, "capabilities", "experimental", "vendor/channel")
		},
	} {
		served := catalog.Catalogue{Handshake: jsonrpc.Value(`{"capabilities":{}}`), Confirmed: now}
		change(&served)
		testkit.Equal(t, "reason", judge(served, now), want)
	}
	testkit.Equal(t, "with no catalogue", judge(catalog.Catalogue{}, now), notExact)
}

func TestBootsQuickly(t *testing.T) {
	const quick, long = time.Second, 3 * time.Second
	testkit.Equal(t, "never started", bootsQuickly(nil), false)
	testkit.Equal(t, "slow at its install", bootsQuickly([]time.Duration{10 * long, quick, quick}), true)
	testkit.Equal(t, "slow of late", bootsQuickly([]time.Duration{quick, quick, quick, quick, quick, long, long, long}), false)
}

func TestWhatIsNeverDeferred(t *testing.T) {
	for want, specs := range map[reason][]server.Spec{
		required: {{Command: []string{"server"}, Options: server.Options{Required: true}}},
		remote:   {{URL: "https://example.com/mcp"}},
		contained: {
			{Command: []string{"/usr/bin/docker", "run", "-i", "image"}},
			{Command: []string{`C:\Programs\podman.exe`, "run"}},
			{Command: []string{"sh", "-c", "cd app&&ssh build-host server"}},
		},
	} {
		for _, s := range specs {
			testkit.Equal(t, strings.Join(s.Command, " "), (&Chooser{server: s}).findObstacle(), want)
		}
	}
}

func TestMessagesOfItsOwn(t *testing.T) {
	for name, test := range map[string]struct {
		sent, received string
		want           reason
	}{
		"a log line":              {mcp.Initialize, "notifications/message", sendsUnasked},
		"a changed list":          {mcp.Tools.Method(), mcp.Tools.Changed(), sendsUnasked},
		"asking for roots":        {mcp.Initialize, mcp.ListRoots, ""},
		"a log line after a call": {mcp.CallTool, "notifications/message", ""},
	} {
		c := &Chooser{record: record{state.Dir(t.TempDir()), "s"}}
		c.record.note(looked)
		c.Sent(test.sent)
		c.Received(jsonrpc.NewResult(jsonrpc.Int(1), jsonrpc.EmptyObject))
		c.Received(jsonrpc.NewNotification(test.received, nil))
		c.Wait()
		testkit.Equal(t, name, c.record.read().obstacle(time.Now()), test.want)
		testkit.Equal(t, name+", long ago", c.record.read().obstacle(time.Now().Add(forgetAfter)), unobserved)
	}
}

// A process is what a watch sees of a server, given its age.
type process struct {
	cpu     func(age time.Duration) time.Duration
	printed time.Duration // when it last prints, if ever
	seen    func(age time.Duration) sign
	listed  bool // The client keeps asking it for lists.
	ends    time.Duration
}

func TestWatch(t *testing.T) {
	const ms = time.Millisecond
	busy := func(age time.Duration) time.Duration { return age / 4 }
	from := func(start time.Duration, what sign) func(time.Duration) sign {
		return func(age time.Duration) sign {
			if age >= start {
				return what
			}
			return looked
		}
	}
	for name, test := range map[string]struct {
		process
		want reason
	}{
		"idle":                    {process{}, ""},
		"collects its garbage":    {process{cpu: func(age time.Duration) time.Duration { return min(age/10, 120*ms) }}, ""},
		"says that it is ready":   {process{printed: 300 * ms}, ""},
		"works on":                {process{cpu: busy}, keepsWorking},
		"works for its client":    {process{cpu: busy, listed: true}, ""},
		"prints later":            {process{printed: 30 * time.Second}, keepsWorking},
		"listens at once":         {process{seen: from(0, sawListener), ends: ms}, listens},
		"listens later":           {process{seen: from(5*time.Second, sawListener)}, listens},
		"starts a container":      {process{seen: from(0, sawClient)}, contained},
		"cannot be looked into":   {process{seen: from(0, sawNothing)}, opaque},
		"ends as it is looked at": {process{seen: from(time.Second, sawNothing), ends: time.Second + ms}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				testkit.Equal(t, "obstacle", test.watched().obstacle(time.Now()), test.want)
			})
		})
	}
}

func (p process) watched() sightings {
	ready := time.Now()
	found := sightings{Seen: map[sign]time.Time{}}
	stop := make(chan struct{})
	if p.ends > 0 {
		time.AfterFunc(p.ends, func() { close(stop) })
	}
	w := watch{observer: &observer{}, stop: stop, note: func(what sign) { found.Seen[what] = time.Now() }}
	w.vitals = func() (v transport.Vitals) {
		w.asked.Store(p.listed)
		if p.cpu != nil {
			v.CPU = p.cpu(time.Since(ready))
		}
		if p.printed > 0 && time.Since(ready) >= p.printed {
			v.LastOutput = ready.Add(p.printed)
		}
		return v
	}
	w.inspect = func(int) sign {
		if p.seen == nil {
			return looked
		}
		return p.seen(time.Since(ready))
	}
	w.run()
	return found
}
