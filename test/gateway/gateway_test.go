// Package gateway tests `preheat serve` on stdio, and `preheat wait`.
package gateway

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// A config is a file of servers, in the order in which they are added.
type config struct {
	t       *testing.T
	home    state.Dir
	path    string
	servers jsonrpc.Value
}

func newConfig(t *testing.T) *config {
	t.Helper()
	t.Parallel()
	return &config{t: t, home: testkit.Home(t), path: filepath.Join(t.TempDir(), "servers.json")}
}

func (c *config) entry(name string, entry jsonrpc.Value) *config {
	c.servers = c.servers.Set(entry, name)
	write(c.t, c.path, string(jsonrpc.Object(jsonrpc.F("mcpServers", c.servers))))
	return c
}

func (c *config) command(name string, argv ...string) *config {
	return c.entry(name, jsonrpc.Object(jsonrpc.F("command", jsonrpc.String(argv[0])), jsonrpc.F("args", stringArray(argv[1:]))))
}

func stringArray(texts []string) jsonrpc.Value {
	var items []jsonrpc.Value
	for _, text := range texts {
		items = append(items, jsonrpc.String(text))
	}
	return jsonrpc.Array(items...)
}

func (c *config) mock(name string, flags ...string) *config {
	return c.command(name, testkit.Mock(c.t, name, flags...)...)
}

func (c *config) offering(name string, tools ...string) *config {
	var list []jsonrpc.Value
	for _, tool := range tools {
		list = append(list, jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(tool)), jsonrpc.F("inputSchema", jsonrpc.Value(`{"type":"object"}`))))
	}
	file := filepath.Join(c.t.TempDir(), "tools.json")
	write(c.t, file, string(jsonrpc.Array(list...)))
	return c.mock(name, "--tools-file", file)
}

func (c *config) start(flags ...string) *testkit.Client {
	return testkit.Start(c.t, testkit.Command(c.t, c.home, append([]string{"serve", "-c", c.path}, flags...)...))
}

func (c *config) session(flags ...string) *testkit.Client {
	client := c.start(flags...)
	client.Initialize("roots", "sampling")
	return client
}

func (c *config) run(command string, args ...string) testkit.Outcome {
	return testkit.Run(c.t, c.home, append([]string{command, "-c", c.path}, args...)...)
}

func (c *config) warm() *config {
	c.t.Helper()
	if outcome := c.run("warm"); outcome.Status != 0 {
		c.t.Fatalf("warm: %+v", outcome)
	}
	return c
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func toolsOf(c *testkit.Client) string { return strings.Join(c.Tools(), " ") }

func TestMergesAndRoutesEverything(t *testing.T) {
	record := testkit.NewRecord(t)
	c := newConfig(t).mock("b", "--full", "--boot", "100ms", "--record", record.Path).mock("a", "--full").mock("plain").warm().start()
	testkit.Has(t, c.Initialize().Get("instructions").Text(), "## b (names start with b__)\nUse b_query", "\n\n## a ")
	testkit.Equal(t, "tools", toolsOf(c), "b__b_query a__a_query plain__plain_query preheat_status")
	testkit.Has(t, c.List(mcp.Prompts), "a__a_prompt", "b__b_prompt")
	testkit.Has(t, c.List(mcp.Resources), "mock://a/readme", "mock://b/readme")
	testkit.Has(t, c.List(mcp.Templates), "mock://a/items/{id}", "mock://b/items/{id}")

	testkit.Has(t, c.Call("b__b_query", `{"echo":9007199254740993}`), "9007199254740993")
	testkit.Has(t, c.Result(mcp.GetPrompt, `{"name":"b__b_prompt","arguments":{"topic":"tides"}}`), "b on tides")
	for uri, want := range map[string]string{"mock://b/readme": "b: readme", "mock://a/items/7": "a: items/7", "mock://b/linked": "b: linked"} {
		testkit.Has(t, c.Result(mcp.ReadResource, `{"uri":"`+uri+`"}`), want)
	}
	testkit.Equal(t, "unknown resource", c.Request(mcp.ReadResource, `{"uri":"other://x"}`).Code(), mcp.CodeUnknownResource)
	for _, ref := range []string{`{"type":"ref/prompt","name":"b__b_prompt"}`, `{"type":"ref/resource","uri":"mock://b/items/{id}"}`} {
		testkit.Has(t, c.Result(mcp.Complete, `{"ref":`+ref+`,"argument":{"name":"x","value":"of "}}`), "of b")
	}
	c.Result(mcp.SetLevel, `{"level":"debug"}`)
	c.Result(mcp.Subscribe, `{"uri":"mock://b/readme"}`)
	testkit.Equal(t, "levels set", len(record.Received(mcp.SetLevel)), 1)
	testkit.Equal(t, "subscriptions", len(record.Received(mcp.Subscribe)), 1)
	c.Call("b__b_query", `{"notify":"notifications/resources/updated","params":{"uri":"mock://b/readme"}}`)
	testkit.Has(t, c.Expect(mcp.ResourceUpdated).Body, "mock://b/readme")
	testkit.Equal(t, "unknown tool", c.Request(mcp.CallTool, `{"name":"nope"}`).Code(), jsonrpc.CodeInvalidParams)
}

func TestServersRequestsAndCancellationsDoNotMix(t *testing.T) {
	a := testkit.NewRecord(t)
	b := testkit.NewRecord(t)
	c := newConfig(t).mock("a", "--record", a.Path).mock("b", "--record", b.Path).session()
	ask := func(server string) (call string, question jsonrpc.Message) {
		call = c.Post(mcp.CallTool, testkit.CallParams(server+"__"+server+"_query", `{"ask":"sampling/createMessage"}`))
		return call, c.Expect(mcp.Sample)
	}
	callA, questionA := ask("a") // both servers number their requests from 0
	callB, questionB := ask("b")
	c.Answer(questionB, `{"for":"second"}`)
	c.Answer(questionA, `{"for":"first"}`)
	testkit.Has(t, c.Reply(callA).Body, "first")
	testkit.Has(t, c.Reply(callB).Body, "second")

	callB, questionB = ask("b")
	c.Notify(mcp.Cancelled, `{"requestId":`+callB+`}`)
	testkit.Equal(t, "withdrawn question", string(c.Expect(mcp.Cancelled).Body.Get("requestId")), string(questionB.ID))
	testkit.Equal(t, "cancellations at a", len(a.Received(mcp.Cancelled)), 0)
	testkit.Equal(t, "cancellations at b", len(b.Received(mcp.Cancelled)), 1)
}

func TestNamesAreSafeUniqueAndStable(t *testing.T) {
	long := strings.Repeat("very_long_", 7)
	all := newConfig(t).offering("com.example/yarn stash", "a.b", "a_b", long+"1", long+"2").offering("x", "y__z").offering("x__y", "z")
	c := all.session()
	names := c.Tools()
	safe := regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	testkit.Equal(t, "distinct names", len(slices.Compact(slices.Sorted(slices.Values(names)))), 7)
	for _, name := range names {
		if !safe.MatchString(name) {
			t.Errorf("a model API would refuse %q", name)
		}
		testkit.Lacks(t, c.Call(name, "{}"), "isError")
	}
	testkit.Equal(t, "a name that needs no change", names[1], "com_example_yarn_stash__a_b")

	// Without the other tools, and in a session that has not listed, each name still means the same.
	all.servers = nil
	fewer := all.offering("com.example/yarn stash", "a.b", long+"2").session()
	testkit.Lacks(t, fewer.Call(names[3], "{}"), "isError")
	testkit.Equal(t, "names", toolsOf(fewer), names[0]+" "+names[3]+" preheat_status")
}

func TestBareCollisionNamesBothOwners(t *testing.T) {
	c := newConfig(t).offering("docs", "search", "fetch").offering("web", "search", "preheat_status").session("--bare")
	early := c.Request(mcp.CallTool, `{"name":"search"}`) // before any list, and on a cold start
	testkit.Has(t, early.Body, "docs__search or web__search")
	testkit.Equal(t, "tools", toolsOf(c), "docs__search fetch web__search web__preheat_status preheat_status")
	testkit.Has(t, testkit.Text(c.Call("web__search", "{}")), "web")
	testkit.Has(t, c.List(mcp.Tools), `\"docs\" and \"web\" both have \"search\"`)
	c.Close()
	testkit.Has(t, c.Stderr(), `collision: "docs" and "web" both have "search"`)
}

func TestOneURIOnTwoServers(t *testing.T) {
	twin := testkit.Mock(t, "twin", "--full")
	c := newConfig(t).command("one", twin...).command("two", twin...).session()
	testkit.Has(t, c.List(mcp.Resources), `"preheat://one/mock://twin/readme"`, `"preheat://two/mock://twin/readme"`)
	testkit.Has(t, c.Result(mcp.ReadResource, `{"uri":"preheat://two/mock://twin/items/3"}`), "twin: items/3")
	testkit.Has(t, c.Request(mcp.ReadResource, `{"uri":"mock://twin/readme"}`).Body, "Several servers")
	c.Result(mcp.Subscribe, `{"uri":"preheat://two/mock://twin/readme"}`)
	c.Call("two__twin_query", `{"notify":"notifications/resources/updated","params":{"uri":"mock://twin/readme"}}`)
	testkit.Has(t, c.Expect(mcp.ResourceUpdated).Body, "preheat://two/")
}

func TestDeadAndBrokenServersAreNamed(t *testing.T) {
	c := newConfig(t).mock("dead", "--stderr", "no database", "--exit", "1").mock("well").
		entry("broken", jsonrpc.Value(`{"command":"x","args":{"a":1}}`)).session()
	testkit.Equal(t, "tools", toolsOf(c), "well__well_query preheat_status")
	testkit.Has(t, c.List(mcp.Tools), "Missing now: dead (", "broken (failed)")
	status := c.Call("preheat_status", "{}")
	testkit.Has(t, status.Get("structuredContent"), `"ready":["well"]`, "exited with status 1")
	testkit.Has(t, status, "preheat logs dead")
	testkit.Lacks(t, status, "no database")
	testkit.Has(t, c.Call("dead__anything", "{}"), "exited with status 1", "preheat/missing")
	c.Close()
	testkit.Has(t, c.Stderr(), "no database")
}

func TestGlobsHoldForListsAndCalls(t *testing.T) {
	record := testkit.NewRecord(t)
	wrapped := append([]string{testkit.Binary(t), "run", "--deny", "*2", "--"}, testkit.Mock(t, "b", "--tools", "2", "--record", record.Path)...)
	c := newConfig(t).offering("a", "read", "delete").command("b", wrapped...).session("--deny", "a__del*")
	testkit.Equal(t, "tools", toolsOf(c), "a__read b__b_query preheat_status")
	for _, name := range []string{"a__delete", "b__b_query2"} {
		testkit.Has(t, c.Request(mcp.CallTool, testkit.CallParams(name, "{}")).Body, "withheld")
	}
	testkit.Equal(t, "calls sent", len(record.Received(mcp.CallTool)), 0)
}

func TestModernEraOnlyWhenEveryServerHasIt(t *testing.T) {
	cfg := newConfig(t).mock("a", "--era", "modern", "--full").mock("b", "--era", "both")
	for range 2 { // cold, then cached
		c := cfg.start()
		testkit.Has(t, c.Discover().Body, "2026-07-28", "Use a_query")
		testkit.Has(t, c.Result(mcp.Tools.Method(), "{}"), "a__a_query", "b__b_query", `"ttlMs":0`)
		listen := c.Post(mcp.Listen, `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["mock://a/readme"]}}`)
		c.Expect(mcp.Acknowledged)
		c.Call("a__a_query", `{"notify":"notifications/resources/updated","params":{"uri":"mock://a/readme"}}`)
		c.Call("b__b_query", `{"notify":"notifications/tools/list_changed"}`)
		testkit.Has(t, c.Expect(mcp.ResourceUpdated).Body, `subscriptionId":`+listen)
		testkit.Has(t, c.Expect(mcp.Tools.Changed()).Body, `subscriptionId":`+listen)
		testkit.Equal(t, "other messages", len(c.Unread()), 0)
		c.Close()
	}
	cfg.mock("old")
	for range 2 {
		c := cfg.start()
		testkit.Equal(t, "discover", c.Discover().Code(), jsonrpc.CodeMethodNotFound)
		c.Initialize()
		for _, server := range []string{"a", "b", "old"} {
			testkit.Has(t, c.Call(server+"__"+server+"_query", "{}"), server+": ok")
		}
		c.Close()
	}
}

func TestEntryThatPointsBackIsNotRun(t *testing.T) {
	cfg := newConfig(t).mock("a")
	c := cfg.command("self", testkit.Binary(t), "serve", "-c", cfg.path).session()
	testkit.Equal(t, "tools", toolsOf(c), "a__a_query preheat_status")
	c.Close()
	testkit.Has(t, c.Stderr(), `skipping "self"`)

	// A loop through a second file ends after one round.
	other := &config{t: t, path: filepath.Join(t.TempDir(), "other.json")}
	other.mock("b").command("back", testkit.Binary(t), "serve", "-c", cfg.path)
	c = cfg.command("self", testkit.Binary(t), "serve", "-c", other.path).session()
	testkit.Equal(t, "tools", toolsOf(c), "a__a_query self__b__b_query self__preheat_status preheat_status")
	testkit.Has(t, c.Call("self__preheat_status", "{}"), "preheat logs back")
	c.Close()
	testkit.Has(t, c.Stderr(), "points back at the gateway")
}

func TestRequiredServerFailsTheHandshake(t *testing.T) {
	c := newConfig(t).mock("a").mock("dead", "--exit", "4").start("--required")
	testkit.Has(t, c.Request(mcp.Initialize, string(testkit.Handshake(mcp.LatestLegacy).Params)).Body, "dead", "status 4")
}

func TestTheServedConfigsToolFiltersHold(t *testing.T) {
	for client, file := range map[string]struct{ name, content string }{
		"codex":       {"config.toml", "[mcp_servers.db]\ncommand = %s\nargs = %s\ndisabled_tools = [\"db_query2\"]\n"},
		"gemini-cli":  {"settings.json", `{"mcpServers":{"db":{"command":%s,"args":%s,"includeTools":["db_query"]}}}`},
		"copilot-cli": {"mcp-config.json", `{"mcpServers":{"db":{"type":"local","command":%s,"args":%s,"tools":["db_query"]}}}`},
	} {
		t.Run(client, func(t *testing.T) {
			cfg := newConfig(t)
			record := testkit.NewRecord(t)
			argv := testkit.Mock(t, "db", "--tools", "2", "--record", record.Path)
			cfg.path = filepath.Join(t.TempDir(), file.name)
			write(t, cfg.path, fmt.Sprintf(file.content, jsonrpc.String(argv[0]), stringArray(argv[1:])))
			c := cfg.session("--client", client)
			testkit.Equal(t, "tools", toolsOf(c), "db__db_query preheat_status")
			testkit.Has(t, c.Request(mcp.CallTool, testkit.CallParams("db__db_query2", "{}")).Body, "withheld")
			testkit.Equal(t, "calls sent", len(record.Received(mcp.CallTool)), 0)
		})
	}
}
