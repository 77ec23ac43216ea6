package shim

import (
	"os"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestOnlyThePersonGetsAFailedServersOutput(t *testing.T) {
	const token = "ghp_0123456789abcdef"
	e := mock(t, "--stderr", "bad credentials: "+token, "--stdout", "usage: server PACKAGE", "--exit", "3")
	e.env = []string{"GITHUB_TOKEN=" + token}
	c := e.session()
	testkit.Has(t, c.List(mcp.Tools), "preheat_status", "exited with status 3")
	for _, tool := range []string{"preheat_status", "s_query"} {
		result := c.Call(tool, "{}")
		testkit.Has(t, result, "exited with status 3", "`preheat logs s`", "preheat/missing")
		testkit.Lacks(t, result, "bad credentials", "usage: server PACKAGE")
	}
	testkit.Lacks(t, c.List(mcp.Tools), "bad credentials", "usage: server PACKAGE")
	c.Close()
	testkit.Has(t, testkit.Run(t, e.home, "status").Stdout, "credentials", "PACKAGE")
	testkit.Lacks(t, e.stored(".")+c.Stderr(), token)
	testkit.Equal(t, "catalogue", e.stored("catalog"), "")
}

func TestMissingCommandIsNamedWithThePath(t *testing.T) {
	e := mock(t)
	e.command = []string{"no-such-npx"}
	e.env = []string{"PATH=" + e.dir}
	testkit.Has(t, testkit.Text(e.session().Call("any", "{}")), "no-such-npx", e.dir, "has failed")
	warm := testkit.RunCommand(t, e.cmd("warm"))
	testkit.Has(t, warm.Stdout, "fail", "no-such-npx")
	testkit.Equal(t, "status of warm", warm.Status, 1)
}

func TestMendedServerStartsAfresh(t *testing.T) {
	e := mock(t).behind(`[ -e mended ] && exec "$@"; exit 1`)
	c := e.session()
	testkit.Equal(t, "tools", c.Tools()[0], "preheat_status")
	write(t, e.dir+"/mended", "")
	testkit.Equal(t, "tools of a new session", e.live(), "s_query")
	c.Call("preheat_status", "{}")
	c.Expect(mcp.Tools.Changed())
	testkit.Equal(t, "tools of the old one", c.Tools()[0], "s_query")
}

func TestRequiredServerFailsAsItWouldDirect(t *testing.T) {
	e := mock(t).behind(`[ -e broken ] || exec "$@"; echo no database >&2; exit 7`).warm()
	write(t, e.dir+"/broken", "")
	c := e.start("--required")
	c.Post(mcp.Initialize, string(testkit.Handshake(mcp.LatestLegacy).Params))
	testkit.Equal(t, "status", c.Wait(), 7)
	testkit.Equal(t, "answers", len(c.Unread()), 0)
	testkit.Has(t, c.Stderr(), "no database")
}

func TestBufferedServerGetsMissingAtTheDeadline(t *testing.T) {
	c := mock(t, "--fault", "buffered").start("--stand-in", "50ms", "--deadline", "100ms")
	c.Initialize()
	testkit.Has(t, c.Call("s_query", "{}"), "deadline of 100ms passed", `"state":"starting"`)
}

func TestCrashInACallIsNeverReplayed(t *testing.T) {
	e := mock(t)
	c := e.session()
	lost := c.Call("s_query", `{"stderr":"panic: half done, EADDRINUSE","crash":2}`)
	testkit.Has(t, lost, "outcome is unknown", "exited with status 2", "a port that it needs is in use")
	testkit.Lacks(t, lost, "half done")
	testkit.Has(t, c.Call("s_query", `{"echo":"again"}`), "again")
	testkit.Equal(t, "calls", e.calls(), 2)
	testkit.Equal(t, "handshakes", len(e.record.Received(mcp.Initialize)), 2)
}

func TestServerKilledWhileIdleComesBack(t *testing.T) {
	for _, era := range []string{"legacy", "modern"} {
		t.Run(era, func(t *testing.T) {
			e := mock(t, "--era", era, "--full")
			c := e.start()
			c.Discover()
			if era == "legacy" {
				c.Initialize()
			}
			c.Call("s_query", "{}")
			server, _ := os.FindProcess(e.record.Starts()[0])
			_ = server.Kill()
			testkit.Eventually(t, "the restart", func() bool { return len(e.record.Starts()) == 2 })
			testkit.Equal(t, "tools", len(c.Tools()), 1)
			testkit.Has(t, c.Call("s_query", `{"echo":"back"}`), "state is lost")
			testkit.Has(t, c.Call("s_query", `{"echo":"back"}`), "back")
		})
	}
}

func TestListenOutlastsARestart(t *testing.T) {
	c := mock(t, "--era", "modern", "--full").start()
	c.Discover()
	listen := c.Post(mcp.Listen, `{"notifications":{"resourceSubscriptions":["x:y"]}}`)
	c.Call("s_query", `{"crash":1}`)
	c.Call("s_query", `{"notify":"notifications/resources/updated","params":{"uri":"x:y"}}`)
	testkit.Has(t, c.Expect(mcp.ResourceUpdated).Body, `subscriptionId":`+listen)
	c.Expect(mcp.Acknowledged)
	testkit.Equal(t, "other messages", len(c.Unread()), 0)
}

func TestOldTreeEndsBeforeTheNextAttempt(t *testing.T) {
	e := mock(t, "--fault", "grandchild")
	c := e.session()
	c.Call("s_query", `{"crash":1}`)
	c.Call("s_query", "{}")
	if child := e.record.Children()[0]; testkit.Alive(child) {
		t.Errorf("process %d of the first run is alive beside the second", child)
	}
}

func TestOnFailureRunsOncePerIncident(t *testing.T) {
	e := mock(t, "--exit", "1").behind(`exec "$@"`)
	c := e.start("--on-failure", "cat >> '"+e.home.Path("alarms")+"'")
	c.Initialize()
	testkit.Eventually(t, "the crash loop to end", func() bool { return strings.Contains(e.stored("logs"), "failed: exited") })
	c.Close()
	testkit.Eventually(t, "the alarm", func() bool { return e.stored("alarms") != "" })
	testkit.Equal(t, "alarms", strings.Count(e.stored("alarms"), `"server":"s"`), 1)
	testkit.Equal(t, "starts", len(e.record.Starts()), 2)
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"give the server's command": {"run"},
		"with its unit":             {"run", "--deadline", "30", "--", "x"},
		"not a valid glob":          {"run", "--deny", "[", "--", "x"},
		"not both":                  {"run", "--url", "http://localhost", "--", "x"},
		"unknown command":           {"rnu"},
	} {
		outcome := testkit.Run(t, testkit.Home(t), args...)
		testkit.Has(t, outcome.Stderr, want)
		testkit.Equal(t, "status", outcome.Status, 2)
		testkit.Equal(t, "stdout", outcome.Stdout, "")
	}
}

func TestHangThatCostsACallIsOnRecordAfterTheSession(t *testing.T) {
	e := gated(t).warm()
	e.shut()
	c := e.start("--deadline", "50ms", "--call-timeout", "0")
	c.Initialize()
	c.Call("s_query", "{}")
	e.open()
	testkit.Eventually(t, "the server", func() bool { return !c.Call("s_query", `{"sleep_ms":20}`).Get("isError").IsTrue() })
	c.Close()
	testkit.Has(t, testkit.Run(t, e.home, "status").Stdout, "deadline of 50ms passed")
}

func TestServerThatRefusesDiscoverAndThenExits(t *testing.T) {
	e := mock(t).behind(`[ -e probed ] && exec "$@"; : > probed
		read -r _; echo '{"jsonrpc":"2.0","id":1,"error":{"code":-32600,"message":"expected initialize"}}'; read -r _; exit 1`)
	c := e.start()
	testkit.Has(t, c.Discover().Body, "expected initialize")
	c.Initialize()
	testkit.Equal(t, "tools", c.Tools()[0], "s_query")
}

func TestSessionEndsBehindAWedgedServerAndAnUnreadReply(t *testing.T) {
	e := mock(t)
	c := e.session()
	c.Tools()
	c.Post(mcp.CallTool, testkit.CallParams("s_query", `{"freeze":true}`))
	c.Post(mcp.CallTool, testkit.CallParams("s_query", `{"echo":"`+strings.Repeat("x", 33<<20)+`"}`))
	c.Result(mcp.Ping, "{}")
	c.Close()

	unread, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	defer stdout.Close()
	cmd := e.cmd("run")
	cmd.Stdout = stdout
	cmd.Stdin = strings.NewReader(string(testkit.Handshake(mcp.LatestLegacy).Message(jsonrpc.Int(1)).Bytes()) + "\n" +
		call("2", `{"size":500000}`) + "\n" + call("3", `{"hang":true}`) + "\n")
	if err := cmd.Run(); err != nil {
		t.Error(err)
	}
	testkit.Gone(t, e.record.Starts()...)
}

func TestModernServerComesBackAfterFailedStarts(t *testing.T) {
	e := mock(t, "--era", "modern").behind(`[ -e broken ] && exit 1; exec "$@"`)
	c := e.start()
	c.Discover()
	write(t, e.dir+"/broken", "")
	c.Call("s_query", `{"crash":1}`)
	testkit.Eventually(t, "the crash loop to end", func() bool { return strings.Contains(e.stored("logs"), "failed: ") })
	_ = os.Remove(e.dir + "/broken")
	c.Call("s_query", "{}") // it may be tried as a legacy server first
	testkit.Has(t, c.Call("s_query", `{"echo":"back"}`), "back")
}

func TestRefusalIsDroppedOnceTheServerProvesModern(t *testing.T) {
	e := mock(t).behind(`[ -e upgraded ] && exec "$@" --era modern; exec "$@"`).warm()
	write(t, e.dir+"/upgraded", "")
	c := e.start()
	testkit.Equal(t, "cached refusal", c.Discover().Kind, jsonrpc.Error)
	c.Initialize()
	testkit.Has(t, c.Call("s_query", `{"echo":"bridged"}`), "bridged")
	c.Close()
	testkit.Equal(t, "discover", e.start().Discover().Kind, jsonrpc.Result)
}
