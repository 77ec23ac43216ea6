// Package eras pairs clients and servers of both protocol eras through the real binary.
package eras

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/testkit"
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
		if got := c.Initialize("roots", "sampling", "elicitation"); !got.Get("protocolVersion").Is(mcp.LatestLegacy) {
			t.Fatalf("initialize = %s", got)
		}
		if tools := c.Tools(); !slices.Equal(tools, []string{"db_query"}) {
			t.Errorf("tools = %v", tools)
		}
		for _, method := range []string{mcp.ListRoots, mcp.Sample, mcp.Elicit} {
			id := c.Post(mcp.CallTool, testkit.CallParams("db_query", `{"ask":"`+method+`","params":{"mine":true}}`))
			asked := c.Await(method, func(m jsonrpc.Message) bool { return m.Method == method && m.Body.Get("mine").IsTrue() })
			c.Answer(asked, `{"to":"`+method+`"}`)
			if got := c.Reply(id); !strings.Contains(testkit.Text(got.Body), method) {
				t.Errorf("after answering %s: %s", method, got.Body)
			}
		}
		if got := c.Request(mcp.ReadResource, `{"uri":"other:"}`); got.Code() != mcp.CodeUnknownResource {
			t.Errorf("an unknown resource: %s", got.Body)
		}

		c.Result(mcp.Subscribe, `{"uri":"mock://db/readme"}`)
		for _, instance := range []string{"first", "restarted"} {
			const update = `{"notify":"notifications/resources/updated","params":{"uri":"mock://db/readme"}}`
			if instance == "restarted" {
				testkit.Has(t, c.Call("db_query", update), "state is lost")
			}
			c.Call("db_query", update)
			if got := c.Expect(mcp.ResourceUpdated); got.Body.Get(mcp.Meta) != nil {
				t.Errorf("the %s server's update: %s", instance, got.Body)
			}
			c.Call("db_query", `{"crash":1}`)
		}
	})
}

func TestLegacyClientAndModernOnlySDKServer(t *testing.T) {
	coldAndWarm(t, nil, []string{os.Args[0], sdkServerArgument}, func(t *testing.T, c *testkit.Client) {
		c.Initialize()
		c.Tools()
		c.Result(mcp.SetLevel, `{"level":"info"}`)
		c.Result(mcp.Subscribe, `{"uri":"test://a"}`)
		c.Result(mcp.Subscribe, `{"uri":"test://b"}`)
		c.Result(mcp.Unsubscribe, `{"uri":"test://b"}`)
		c.Call("change", `{}`)
		c.Expect(mcp.LogMessage)
		c.Await("the update", func(m jsonrpc.Message) bool { return m.Body.Get("uri").Is("test://a") })
		for c.Expect(mcp.Tools.Changed()); !slices.Contains(c.Tools(), "added"); {
			c.Expect(mcp.Tools.Changed())
		}
	})
}

func TestSDKClientOfEitherEraAndServerOfTheOther(t *testing.T) {
	t.Parallel()
	for version, server := range map[string]string{mcp.LatestLegacy: "modern", mcp.LatestModern: "legacy"} {
		t.Run(version, func(t *testing.T) {
			shim := testkit.Command(t, testkit.Home(t), append([]string{"run", "--modern", "--"}, testkit.Mock(t, "db", "--era", server, "--full")...)...)
			client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil)
			session, err := client.Connect(t.Context(), &sdk.CommandTransport{Command: shim}, &sdk.ClientSessionOptions{ProtocolVersion: version})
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
			if read, err := session.ReadResource(t.Context(), &sdk.ReadResourceParams{URI: "mock://db/readme"}); err != nil || read.Contents[0].Text != "db: readme" {
				t.Errorf("read: %v, %v", read, err)
			}
		})
	}
}

func TestModernOnlyClientAndLegacyServer(t *testing.T) {
	coldAndWarm(t, []string{"--modern"}, testkit.Mock(t, "db", "--full"), func(t *testing.T, c *testkit.Client) {
		if got := c.Discover("sampling"); !handshake.IsModernAnswer(got) {
			t.Fatalf("discover = %s", got.Body)
		}
		if list := c.List(mcp.Tools); !list.Get("resultType").Is("complete") || list.Get("ttlMs") == nil || !list.Get("cacheScope").Is("private") {
			t.Errorf("tools = %s", list)
		}
		if got := c.Call("db_query", `{"ask":"sampling/createMessage"}`); !strings.Contains(testkit.Text(got), "a server cannot send requests") {
			t.Errorf("the server's request got %s", got)
		}
		listen := c.Post(mcp.Listen, `{"notifications":{"resourceSubscriptions":["mock://db/readme"]}}`)
		c.Expect(mcp.Acknowledged)
		c.Call("db_query", `{"notify":"notifications/resources/updated","params":{"uri":"mock://db/readme"}}`)
		if got := c.Expect(mcp.ResourceUpdated); string(got.Body.Get(mcp.Meta, mcp.MetaSubscription)) != listen {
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
	c.Post(mcp.Listen, `{"notifications":{"toolsListChanged":true}}`)
	c.Expect(mcp.Acknowledged)
	offer(`[` + old + `,` + strings.Replace(old, "old", "new", 1) + `]`)
	c.Call("old", `{"notify":"notifications/tools/list_changed"}`)
	c.Expect(mcp.Tools.Changed())
	if !slices.Equal(c.Tools(), []string{"old", "new"}) {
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
	id := c.Post(mcp.CallTool, testkit.CallParams("db_query", `{"ask":"sampling/createMessage"}`))
	c.Send(string(jsonrpc.NewError(c.Expect(mcp.Sample).ID, -1, "the user said no", nil).Bytes()))
	if got := c.Reply(id); !strings.Contains(string(got.Body), "the user said no") {
		t.Errorf("the call got %s", got.Body)
	}

	c = run("legacy")
	c.Discover()
	c.Call("db_query", `{}`)
	if got := c.Request(mcp.Ping, `{}`); got.Code() != jsonrpc.CodeMethodNotFound {
		t.Errorf("a removed method got %s", got.Body)
	}
}

func TestNothingIsTranslatedWithinAnEra(t *testing.T) {
	t.Parallel()
	for _, version := range []string{mcp.LatestLegacy, mcp.LatestModern} {
		t.Run(version, func(t *testing.T) {
			record := testkit.NewRecord(t)
			server := testkit.Mock(t, "db", "--era", "both", "--record", record.Path)
			c := testkit.Start(t, testkit.Command(t, testkit.Home(t), append([]string{"run", "--"}, server...)...))
			params := jsonrpc.Value(`{"name":"db_query", "arguments":{"ask":"roots/list"}}`)
			if version == mcp.LatestModern {
				c.Discover("roots")
				params = params.Set(testkit.Handshake(version, "roots").Params.Get(mcp.Meta), mcp.Meta)
				if got := c.Result(mcp.CallTool, string(params)); !got.Get("requestState").Is("asked") {
					t.Errorf("the server's request for input became %s", got)
				}
			} else {
				c.Initialize("roots")
				c.Post(mcp.CallTool, string(params))
				c.Expect(mcp.ListRoots)
			}
			if got := record.Received(mcp.CallTool)[0].Body; !got.Equal(params) {
				t.Errorf("the server got %s, want %s", got, params)
			}
		})
	}
}

const sdkServerArgument = "sdk-server"

// serveSDK is a modern-only server whose one tool logs, updates its resources and adds a tool.
func serveSDK() {
	server := sdk.NewServer(&sdk.Implementation{Name: "sdk", Version: "1"}, &sdk.ServerOptions{
		SupportedProtocolVersions: []string{mcp.LatestModern},
		SubscribeHandler:          func(context.Context, *sdk.SubscribeRequest) error { return nil },
		UnsubscribeHandler:        func(context.Context, *sdk.UnsubscribeRequest) error { return nil },
		//nolint:staticcheck // as below
		Capabilities: &sdk.ServerCapabilities{Logging: &sdk.LoggingCapabilities{}, Resources: &sdk.ResourceCapabilities{Subscribe: true}},
	})
	var change sdk.ToolHandler
	add := func(name string) {
		server.AddTool(&sdk.Tool{Name: name, InputSchema: jsonrpc.Value(`{"type":"object"}`)}, change)
	}
	change = func(ctx context.Context, call *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		add("added")
		//nolint:staticcheck // logging is deprecated, but legacy clients use it
		if err := call.Session.Log(ctx, &sdk.LoggingMessageParams{Level: "info", Data: "changing"}); err != nil {
			return nil, err
		}
		return &sdk.CallToolResult{}, server.ResourceUpdated(ctx, &sdk.ResourceUpdatedNotificationParams{URI: "test://a"})
	}
	add("change")
	_ = server.Run(context.Background(), &sdk.StdioTransport{})
}
