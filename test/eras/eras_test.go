// Package eras pairs clients and servers of both protocol eras through the real binary.
package eras

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/wire"
)

func TestMain(m *testing.M) {
	if slices.Contains(os.Args, sdkServerArgument) {
		serveSDK()
		return
	}
	m.Run()
}

// coldAndWarm runs a test through the shim twice: with nothing cached, and with what that left.
func coldAndWarm(t *testing.T, flags, server []string, test func(*testing.T, *testkit.Client)) {
	t.Helper()
	t.Parallel()
	home := testkit.Home(t)
	for _, round := range []string{"cold", "warm"} {
		t.Run(round, func(t *testing.T) {
			test(t, testkit.Start(t, testkit.Command(t, home, slices.Concat([]string{"run"}, flags, []string{"--"}, server)...)))
		})
	}
}

func TestLegacyClientAndModernOnlyServer(t *testing.T) {
	coldAndWarm(t, nil, testkit.Mock(t, "db", "--era", "modern", "--full"), func(t *testing.T, c *testkit.Client) {
		if got := c.Initialize("roots", "sampling", "elicitation"); !got.Get("protocolVersion").Is(protocol.LatestLegacy) {
			t.Fatalf("initialize = %s", got)
		}
		if tools := c.Tools(); !slices.Equal(tools, []string{"db_query"}) {
			t.Errorf("tools = %v", tools)
		}
		for _, method := range []string{protocol.ListRoots, protocol.Sample, protocol.Elicit} {
			id := c.Post(protocol.CallTool, testkit.CallParams("db_query", `{"ask":"`+method+`","params":{"mine":true}}`))
			asked := c.Await(method, func(m wire.Message) bool { return m.Method == method && m.Body.Get("mine").IsTrue() })
			c.Answer(asked, `{"to":"`+method+`"}`)
			if got := c.Reply(id); !strings.Contains(testkit.Text(got.Body), method) {
				t.Errorf("after answering %s: %s", method, got.Body)
			}
		}
		if got := c.Request(protocol.ReadResource, `{"uri":"other:"}`); got.Code() != protocol.CodeUnknownResource {
			t.Errorf("an unknown resource: %s", got.Body)
		}

		c.Result(protocol.Subscribe, `{"uri":"mock://db/readme"}`)
		for _, life := range []string{"first", "restarted"} {
			c.Call("db_query", `{"notify":"notifications/resources/updated","params":{"uri":"mock://db/readme"}}`)
			if got := c.Expect(protocol.ResourceUpdated); got.Body.Get(protocol.Meta) != nil {
				t.Errorf("the %s server's update: %s", life, got.Body)
			}
			c.Call("db_query", `{"crash":1}`)
		}
	})
}

func TestLegacyClientAndModernOnlySDKServer(t *testing.T) {
	coldAndWarm(t, nil, []string{os.Args[0], sdkServerArgument}, func(t *testing.T, c *testkit.Client) {
		c.Initialize()
		c.Tools()
		c.Result(protocol.SetLevel, `{"level":"info"}`)
		c.Result(protocol.Subscribe, `{"uri":"test://a"}`)
		c.Result(protocol.Subscribe, `{"uri":"test://b"}`)
		c.Result(protocol.Unsubscribe, `{"uri":"test://b"}`)
		c.Call("change", `{}`)
		c.Expect(protocol.LogMessage)
		c.Await("the update", func(m wire.Message) bool { return m.Body.Get("uri").Is("test://a") })
		for c.Expect(protocol.Tools.Changed()); !slices.Contains(c.Tools(), "added"); {
			c.Expect(protocol.Tools.Changed())
		}
	})
}

func TestSDKClientOfEitherEraAndServerOfTheOther(t *testing.T) {
	t.Parallel()
	for version, server := range map[string]string{protocol.LatestLegacy: "modern", protocol.LatestModern: "legacy"} {
		t.Run(version, func(t *testing.T) {
			shim := testkit.Command(t, testkit.Home(t), append([]string{"run", "--modern", "--"}, testkit.Mock(t, "db", "--era", server, "--full")...)...)
			client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
			session, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: shim}, &mcp.ClientSessionOptions{ProtocolVersion: version})
			if err != nil {
				t.Fatal(err)
			}
			defer session.Close()
			if got := session.InitializeResult().ProtocolVersion; got != version {
				t.Errorf("the client settled on %s", got)
			}
			if list, err := session.ListPrompts(t.Context(), nil); err != nil || len(list.Prompts) != 1 {
				t.Errorf("prompts: %v, %v", list, err)
			}
			if read, err := session.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "mock://db/readme"}); err != nil || read.Contents[0].Text != "db: readme" {
				t.Errorf("read: %v, %v", read, err)
			}
		})
	}
}

func TestModernOnlyClientAndLegacyServer(t *testing.T) {
	coldAndWarm(t, []string{"--modern"}, testkit.Mock(t, "db", "--full"), func(t *testing.T, c *testkit.Client) {
		if got := c.Discover("sampling"); !protocol.IsModernAnswer(got) {
			t.Fatalf("discover = %s", got.Body)
		}
		if list := c.List(protocol.Tools); !list.Get("resultType").Is("complete") || list.Get("ttlMs") == nil || !list.Get("cacheScope").Is("private") {
			t.Errorf("tools = %s", list)
		}
		if got := c.Call("db_query", `{"ask":"sampling/createMessage"}`); !strings.Contains(testkit.Text(got), "a server cannot send requests") {
			t.Errorf("the server's request got %s", got)
		}
		listen := c.Post(protocol.Listen, `{"notifications":{"resourceSubscriptions":["mock://db/readme"]}}`)
		c.Expect(protocol.Acknowledged)
		c.Call("db_query", `{"notify":"notifications/resources/updated","params":{"uri":"mock://db/readme"}}`)
		if got := c.Expect(protocol.ResourceUpdated); string(got.Body.Get(protocol.Meta, protocol.MetaSubscription)) != listen {
			t.Errorf("the update: %s", got.Body)
		}
	})
}

func TestModernOnlyClientHearsOfALegacyServersNewTools(t *testing.T) {
	t.Parallel()
	tools := t.TempDir() + "/tools.json"
	offer := func(json string) {
		if err := os.WriteFile(tools, []byte(json), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const old = `{"name":"old","inputSchema":{"type":"object"}}`
	offer(`[` + old + `]`)
	c := testkit.Start(t, testkit.Command(t, testkit.Home(t), append([]string{"run", "--modern", "--"}, testkit.Mock(t, "db", "--tools-file", tools)...)...))
	c.Discover()
	c.Tools()
	c.Post(protocol.Listen, `{"notifications":{"toolsListChanged":true}}`)
	c.Expect(protocol.Acknowledged)
	offer(`[` + old + `,` + strings.Replace(old, "old", "new", 1) + `]`)
	c.Call("old", `{"notify":"notifications/tools/list_changed"}`)
	if c.Expect(protocol.Tools.Changed()); !slices.Equal(c.Tools(), []string{"old", "new"}) {
		t.Errorf("tools = %v", c.Tools())
	}
}

func TestWhatABridgeAnswersByItselfArrives(t *testing.T) {
	t.Parallel()
	run := func(era string) *testkit.Client {
		return testkit.Start(t, testkit.Command(t, testkit.Home(t), append([]string{"run", "--modern", "--"}, testkit.Mock(t, "db", "--era", era)...)...))
	}
	c := run("modern")
	c.Initialize("sampling")
	c.Tools()
	id := c.Post(protocol.CallTool, testkit.CallParams("db_query", `{"ask":"sampling/createMessage"}`))
	c.Send(string(wire.NewError(c.Expect(protocol.Sample).ID, -1, "the user said no", nil).Bytes()))
	if got := c.Reply(id); !strings.Contains(string(got.Body), "the user said no") {
		t.Errorf("the call got %s", got.Body)
	}

	c = run("legacy")
	c.Discover()
	c.Call("db_query", `{}`)
	if got := c.Request(protocol.Ping, `{}`); got.Code() != wire.CodeMethodNotFound {
		t.Errorf("a removed method got %s", got.Body)
	}
}

func TestNothingIsTranslatedWithinAnEra(t *testing.T) {
	t.Parallel()
	for _, version := range []string{protocol.LatestLegacy, protocol.LatestModern} {
		t.Run(version, func(t *testing.T) {
			record := testkit.NewRecord(t)
			server := testkit.Mock(t, "db", "--era", "both", "--record", record.Path)
			c := testkit.Start(t, testkit.Command(t, testkit.Home(t), append([]string{"run", "--"}, server...)...))
			params := wire.Value(`{"name":"db_query", "arguments":{"ask":"roots/list"}}`)
			if version == protocol.LatestModern {
				c.Discover("roots")
				params = params.Set(testkit.Opening(version, "roots").Params.Get(protocol.Meta), protocol.Meta)
				if got := c.Result(protocol.CallTool, string(params)); !got.Get("requestState").Is("asked") {
					t.Errorf("the server's request for input became %s", got)
				}
			} else {
				c.Initialize("roots")
				c.Post(protocol.CallTool, string(params))
				c.Expect(protocol.ListRoots)
			}
			if got := record.Received(protocol.CallTool)[0].Body; !got.Equal(params) {
				t.Errorf("the server got %s, want %s", got, params)
			}
		})
	}
}

const sdkServerArgument = "sdk-server"

// serveSDK is a modern-only server whose one tool logs, updates its resources and adds a tool.
func serveSDK() {
	server := mcp.NewServer(&mcp.Implementation{Name: "sdk", Version: "1"}, &mcp.ServerOptions{
		SupportedProtocolVersions: []string{protocol.LatestModern},
		SubscribeHandler:          func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler:        func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		//nolint:staticcheck // as below
		Capabilities: &mcp.ServerCapabilities{Logging: &mcp.LoggingCapabilities{}, Resources: &mcp.ResourceCapabilities{Subscribe: true}},
	})
	var change mcp.ToolHandler
	add := func(name string) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: wire.Value(`{"type":"object"}`)}, change)
	}
	change = func(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		add("added")
		//nolint:staticcheck // logging is deprecated, but legacy clients use it
		if err := call.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "info", Data: "changing"}); err != nil {
			return nil, err
		}
		return &mcp.CallToolResult{}, server.ResourceUpdated(ctx, &mcp.ResourceUpdatedNotificationParams{URI: "test://a"})
	}
	add("change")
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}
