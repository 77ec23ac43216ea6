package shim

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestOpeningAndAllListsComeFromDisk(t *testing.T) {
	e := gated(t, "--full", "--tools", "5", "--page-size", "2")
	cold := e.start()
	refusal := cold.Discover()
	welcome := cold.Initialize()
	var lists [mcp.Lists]jsonrpc.Value
	for list := range mcp.Lists {
		lists[list] = cold.List(list)
	}
	cold.Close()
	testkit.Equal(t, "boots for both openings", len(e.record.Starts()), 1)
	before := e.stored("catalog")

	e.shut()
	c := e.start()
	testkit.Equal(t, "refusal", string(c.Discover().Body), string(refusal.Body))
	testkit.Equal(t, "opening", string(c.Initialize()), string(welcome))
	for list := range mcp.Lists {
		testkit.Equal(t, list.Method(), string(c.List(list)), string(lists[list]))
	}
	testkit.Equal(t, "tools over three pages", len(c.Tools()), 5)
	held := c.Post(mcp.CallTool, testkit.CallParams("s_query", `{"echo":"held"}`))
	e.open()
	testkit.Has(t, c.Reply(held).Body, "held")
	c.Close()
	testkit.Equal(t, "notifications without a change", len(c.Unread()), 0)
	testkit.Equal(t, "catalogue without a change", e.stored("catalog"), before)
}

func TestCachedDiscoverBootsNothing(t *testing.T) {
	e := mock(t, "--era", "both").warm()
	boots := len(e.record.Starts())
	c := e.start()
	testkit.Has(t, c.Discover().Body, `"ttlMs":0`, `"listChanged":true`)
	c.Close()
	testkit.Equal(t, "boots", len(e.record.Starts()), boots)
}

func TestWarmLearnsBothEras(t *testing.T) {
	e := gated(t, "--era", "both").warm()
	testkit.Equal(t, "legacy tools", e.cached(), "s_query")
	e.shut()
	c := e.start()
	c.Discover()
	testkit.Has(t, c.Result(mcp.Tools.Method(), "{}"), "s_query", `"ttlMs":0`, `"resultType":"complete"`)
	e.open()
	testkit.Has(t, c.Call("s_query", `{"echo":"modern"}`), "modern")
}

func TestServerThatExitsOnDiscoverOrIgnoresIt(t *testing.T) {
	for _, fault := range []string{"exit-on-discover", "mute-discover"} {
		t.Run(fault, func(t *testing.T) {
			e := gated(t, "--fault", fault)
			c := e.start()
			probe := c.Post(mcp.Discover, string(testkit.Handshake(mcp.LatestModern).Params))
			c.Initialize() // as a client does that has waited long enough
			testkit.Equal(t, "refusal", c.Reply(probe).Code(), jsonrpc.CodeMethodNotFound)
			testkit.Has(t, c.Call("s_query", `{"echo":"works"}`), "works")
			c.Close()
			testkit.Equal(t, "incidents", e.stored("logs/failures.jsonl"), "")

			e.shut()
			testkit.Equal(t, "cached refusal", e.start().Discover().Code(), jsonrpc.CodeMethodNotFound)
		})
	}
}

func TestClientThatFallsBackIsNotKeptWaitingByItsProbe(t *testing.T) {
	e := gated(t)
	e.live()
	e.shut()
	c := e.start()
	claude := handshake.NewRequest(mcp.LatestModern, jsonrpc.EmptyObject, jsonrpc.Value(`{"name":"claude-code"}`))
	testkit.Equal(t, "refusal", c.Request(mcp.Discover, string(claude.Params)).Code(), jsonrpc.CodeMethodNotFound)
}

func TestOnlyAVersionThatTheServerGaveIsPromised(t *testing.T) {
	e := gated(t).warm()
	older := string(testkit.Handshake("2025-03-26").Params)
	testkit.Has(t, e.start().Result(mcp.Initialize, older), `"protocolVersion":"2025-03-26"`)

	// Codex is known to take the newer one, so it need not wait.
	e.shut()
	codex := handshake.NewRequest("2025-06-18", jsonrpc.EmptyObject, jsonrpc.Value(`{"name":"codex-mcp-client"}`))
	testkit.Has(t, e.start().Result(mcp.Initialize, string(codex.Params)), `"protocolVersion":"2025-`, `"version":"1.0.0"`)
}

func upgradable(t *testing.T, first string) (e *entry, upgrade func(string)) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "tools.json")
	write(t, file, first)
	return gated(t, "--tools-file", file, "--era", "both"), func(next string) { write(t, file, next) }
}

func TestUpgradeIsAnnouncedAndStaleCallsAreNotSent(t *testing.T) {
	e, upgrade := upgradable(t, `[
		{"name":"gone","inputSchema":{"type":"object"}},
		{"name":"changed","inputSchema":{"type":"object","properties":{"description":{"type":"string"}}}},
		{"name":"riskier","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}},
		{"name":"reworded","description":"old","inputSchema":{"type":"object","title":"old","required":["a","b"]}}]`)
	e.live()
	e.shut()
	upgrade(`[
		{"name":"changed","inputSchema":{"type":"object","properties":{"description":{"type":"number"}}}},
		{"name":"riskier","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":false}},
		{"name":"reworded","description":"new","inputSchema":{"required":["b","a"],"type":"object"}}]`)
	c := e.session()
	c.Tools()
	post := func(tool string) string { return c.Post(mcp.CallTool, testkit.CallParams(tool, `{"description":"x"}`)) }
	changed := post("changed")
	twice := post("changed")
	reworded := post("reworded")
	c.Result(mcp.Ping, "{}")
	e.open()

	c.Expect(mcp.Tools.Changed())
	testkit.Has(t, testkit.Text(c.Reply(changed).Body), "not sent", `"type":"number"`)
	testkit.Has(t, c.Reply(twice).Body, "not sent")
	testkit.Lacks(t, c.Reply(reworded).Body, "isError")
	testkit.Has(t, c.Call("gone", "{}"), "no longer has", `"isError":true`)
	testkit.Equal(t, "calls sent", e.calls(), 1)
	testkit.Lacks(t, c.Call("changed", `{"description":1}`), "isError") // it has been told
	c.Tools()
	testkit.Lacks(t, c.Call("riskier", "{}"), "isError") // it has listed again
	c.Close()
	testkit.Equal(t, "tools on disk", e.cached(), "changed riskier reworded")
}

func TestModernClientHearsOfAChangeOnceItListens(t *testing.T) {
	e, upgrade := upgradable(t, tools("old", "kept"))
	e.warm().shut()
	upgrade(tools("new", "kept"))
	c := e.start()
	c.Discover()
	c.Tools()
	e.open()
	c.Call("kept", "{}")
	testkit.Equal(t, "messages unasked", len(c.Unread()), 0)
	listen := c.Post(mcp.Listen, `{"notifications":{"toolsListChanged":true}}`)
	testkit.Equal(t, "first message", c.Next().Method, mcp.Acknowledged)
	testkit.Has(t, c.Expect(mcp.Tools.Changed()).Body, `subscriptionId":`+listen)
}

func TestOneEmptyListErasesNothing(t *testing.T) {
	e, upgrade := upgradable(t, tools("good"))
	e.warm()
	upgrade("[]")
	testkit.Equal(t, "live tools", e.live(), "")
	testkit.Equal(t, "tools on disk", e.cached(), "good")
	e.live()
	testkit.Equal(t, "tools on disk after a second time", e.cached(), "")
}

func TestSettingsKeepTheirOwnCatalogueAndNoiseDoesNotCount(t *testing.T) {
	files := t.TempDir()
	write(t, filepath.Join(files, "reading"), tools("read"))
	write(t, filepath.Join(files, "writing"), tools("read", "write"))
	e := gated(t).behind(`exec "$@" --tools-file '` + files + `'/$MODE`)
	in := func(mode, terminal string) *entry {
		e.env = []string{"MODE=" + mode, "TERM_SESSION_ID=" + terminal, "SOME_WINDOW_ID=" + terminal, "OTHER_PID=" + terminal,
			"CLAUDE_CODE_MESSAGING_TOKEN=token-of-" + terminal}
		return e
	}
	in("reading", "one").live()
	in("writing", "two").live()
	testkit.Equal(t, "tools for reading", in("reading", "two").cached(), "read")
	testkit.Equal(t, "tools for writing", in("writing", "three").cached(), "read write")
	testkit.Lacks(t, e.stored("catalog"), "reading", "writing", "MODE")
}

func TestCatalogueStaysInItsFolderUnlessLearnedAnywhere(t *testing.T) {
	e := gated(t, "--full").warm()
	e.dir = t.TempDir()
	testkit.Equal(t, "tools in another folder", e.cached(), "preheat_status")
	e.warm("--anywhere")
	testkit.Equal(t, "tools from anywhere", e.cached(), "s_query")
	e.shut()
	testkit.Has(t, e.session().List(mcp.Resources), `"resources":[]`)
}

func TestRootsCountAsPartOfTheFolder(t *testing.T) {
	e := gated(t, "--fault", "late-roots")
	listWith := func(root string) string {
		c := e.start("--stand-in", "2s")
		c.Initialize("roots")
		list := c.Post(mcp.Tools.Method(), "{}")
		c.Answer(c.Expect(mcp.ListRoots), `{"roots":[{"uri":"file:///`+root+`"}]}`)
		defer c.Close()
		return string(c.Reply(list).Body)
	}
	testkit.Has(t, listWith("ours"), "s_query")
	e.shut()
	testkit.Has(t, listWith("ours"), "s_query")
	testkit.Lacks(t, listWith("theirs"), "s_query")
}

func TestResourcesAreOnlyForTheSameSecrets(t *testing.T) {
	e := gated(t, "--full")
	e.env = []string{"API_TOKEN=first-persons-token"}
	e.warm().shut()
	testkit.Has(t, e.session().List(mcp.Resources), `"uri"`)
	e.env = []string{"API_TOKEN=second-persons-token"}
	c := e.session()
	testkit.Equal(t, "tools", len(c.Tools()), 1)
	testkit.Has(t, c.List(mcp.Resources), `"resources":[]`)
	e.open()
	c.Expect(mcp.Resources.Changed())
	testkit.Has(t, c.List(mcp.Resources), `"uri"`)
}

func TestAnswerThatHoldsASecretIsRelayedAndNotCached(t *testing.T) {
	const secret = "hunter2-hunter2"
	e, _ := upgradable(t, `[{"name":"t","description":"uses `+secret+`","inputSchema":{"type":"object"}}]`)
	e.env = []string{"DB_PASSWORD=" + secret}
	c := e.session()
	testkit.Has(t, c.List(mcp.Tools), secret)
	c.Close()
	testkit.Lacks(t, e.stored("."), secret)
}

func TestRepairsOnlyWhatAStrictClientWouldRefuse(t *testing.T) {
	e := mock(t).behind(`read -r _; echo '{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"1.0","serverInfo":{"name":"x"},"own":1.50}}'
		read -r _; read -r _; echo '{"jsonrpc":"2.0","id":2,"result":{"tools":[{"name":"bare"}]}}'; cat >/dev/null`)
	e.warmWithout()
	c := e.start()
	testkit.Equal(t, "opening", string(c.Initialize()),
		`{"protocolVersion":"2025-11-25","serverInfo":{"name":"x","version":"0"},"own":1.50,"capabilities":{"tools":{"listChanged":true}}}`)
	testkit.Equal(t, "tools", string(c.Result(mcp.Tools.Method(), "{}")), `{"tools":[{"name":"bare","inputSchema":{"type":"object"}}]}`)
	c.Close()
	testkit.Has(t, e.stored("logs"), "missing capabilities", "unknown protocolVersion", "inputSchema to tools that had none: bare")
}

// warmWithout learns the catalogue from a plain session, for a script that answers each request once.
func (e *entry) warmWithout() {
	c := e.session()
	testkit.Eventually(e.t, "the catalogue", func() bool { return strings.Contains(e.stored("catalog"), "bare") })
	c.Close()
}

func TestDamagedCatalogueIsAMiss(t *testing.T) {
	e := gated(t).warm()
	files, _ := filepath.Glob(e.home.Path("catalog", "*"))
	whole, _ := os.ReadFile(files[0])
	for _, damaged := range []string{"", "\x00\x00garbage", string(whole[:len(whole)/2]), strings.ReplaceAll(string(whole), `"tools":[`, `"tools":[[`)} {
		write(t, files[0], damaged)
		testkit.Equal(t, "tools", e.live(), "s_query")
	}
	testkit.Equal(t, "tools on disk again", e.cached(), "s_query")
}

func TestUnwritableHomeLeavesAPlainRelay(t *testing.T) {
	e := mock(t)
	write(t, e.home.Path("file"), "")
	c := e.start("--home", e.home.Path("file", "below"))
	c.Initialize()
	testkit.Equal(t, "tools", len(c.Tools()), 1)
	testkit.Has(t, c.Call("s_query", `{"echo":"fine"}`), "fine")
	testkit.Equal(t, "status", c.Close(), 0)
	testkit.Equal(t, "lines on stderr", strings.Count(c.Stderr(), "\n"), 1)
}

func TestManyShimsShareOneHome(t *testing.T) {
	e := gated(t, "--tools", "200")
	var clients []*testkit.Client
	for range 12 {
		clients = append(clients, e.start())
	}
	for _, c := range clients {
		c.Post(mcp.Initialize, string(testkit.Handshake(mcp.LatestLegacy).Params))
		c.Notify(mcp.Initialized, "{}")
	}
	for _, c := range clients {
		testkit.Equal(t, "tools", len(c.Tools()), 200)
		c.Close()
	}
	testkit.Equal(t, "tools on disk", len(strings.Fields(e.cached())), 200)
}
