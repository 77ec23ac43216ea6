package real_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// What every client answers when it is asked; testdata/client.mjs says the same.
const sampled, elicited, root = "a sampled word", "Elicited Name", "file:///the-root"

func TestSDKsSeeTheSameEveryWay(t *testing.T) {
	t.Parallel()
	legacyOnly := server{"legacy server", everything(t), []call{
		tool("trigger-sampling-request", `{"prompt":"a word"}`, sampled),
		tool("trigger-elicitation-request", `{}`, elicited),
		tool("get-roots-list", `{}`, root),
		{"trigger-long-running-operation", jsonrpc.Value(`{"duration":0.03,"steps":3}`), 3, "completed"},
	}}
	bothEras := server{"server of both eras", goServer(t), []call{
		tool("test_input_required_result_sampling", `{}`, sampled),
		tool("test_input_required_result_elicitation", `{}`, elicited),
		tool("test_input_required_result_list_roots", `{}`, root),
		{"test_tool_with_progress", jsonrpc.EmptyObject, 3, "the-token"},
	}}
	// Each start of Node costs a third of a second, so a client meets only the servers that tell something new.
	for _, pair := range []struct {
		client   string
		converse func(t *testing.T, w way, calls []call) transcript
		server   server
		version  string
	}{
		{"go legacy", goClient(mcp.LatestLegacy), bothEras, mcp.LatestLegacy},
		{"go modern", goClient(mcp.LatestModern), bothEras, mcp.LatestModern},
		{"go modern", goClient(mcp.LatestModern), legacyOnly, mcp.LatestLegacy},
		{"typescript v1", typeScriptClient("v1"), bothEras, mcp.LatestLegacy},
		{"typescript v2", typeScriptClient("v2"), bothEras, mcp.LatestModern},
		{"typescript v2", typeScriptClient("v2"), legacyOnly, mcp.LatestLegacy},
	} {
		t.Run(pair.client+"/"+pair.server.name, func(t *testing.T) {
			t.Parallel()
			seen := everyWay(t, pair.server.command, func(w way) transcript { return pair.converse(t, w, pair.server.calls) })
			if !seen["version"].Is(pair.version) {
				t.Errorf("they spoke %s, want %s", seen["version"], pair.version)
			}
			for _, c := range pair.server.calls {
				if !strings.Contains(string(seen[c.Name]), c.want) {
					t.Errorf("%s gave %s, want %q in it", c.Name, seen[c.Name], c.want)
				}
			}
			if reports := slices.Collect(seen["progress"].Items()); len(reports) != 3 {
				t.Errorf("progress was %s, want three reports", seen["progress"])
			}
		})
	}
}

// goServer builds the Go SDK's reference server.
func goServer(t *testing.T) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "everything-server")
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return []string{path}
}

func typeScriptClient(flavour string) func(*testing.T, way, []call) transcript {
	return func(t *testing.T, w way, calls []call) (seen transcript) {
		testkit.NodeModule(t, "@modelcontextprotocol/client")
		modules := filepath.Dir(filepath.Dir(testkit.NodeModule(t, "@modelcontextprotocol/sdk")))
		outcome := testkit.RunCommand(t, exec.Command(testkit.Program(t, "node"), filepath.Join("testdata", "client.mjs"),
			modules, flavour, string(marshal(t, w)), string(marshal(t, calls))))
		if err := json.Unmarshal([]byte(outcome.Stdout), &seen); err != nil || outcome.Status != 0 {
			t.Fatalf("the client ended with status %d:\n%s", outcome.Status, outcome.Stderr)
		}
		return seen
	}
}

//nolint:staticcheck // sampling and roots are deprecated, and still have to get through
func goClient(version string) func(*testing.T, way, []call) transcript {
	return func(t *testing.T, w way, calls []call) transcript {
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		defer cancel()
		progress := make(chan jsonrpc.Value, 100)
		client := sdk.NewClient(&sdk.Implementation{Name: "go-sdk", Version: "1"}, &sdk.ClientOptions{
			CreateMessageHandler: func(context.Context, *sdk.CreateMessageRequest) (*sdk.CreateMessageResult, error) {
				return &sdk.CreateMessageResult{Role: "assistant", Model: "none", Content: &sdk.TextContent{Text: sampled}}, nil
			},
			ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
				return &sdk.ElicitResult{Action: "accept", Content: map[string]any{"name": elicited}}, nil
			},
			ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) {
				progress <- marshal(t, r.Params)
			},
		})
		client.AddRoots(&sdk.Root{URI: root})
		cmd := exec.Command(w.Command[0], w.Command[1:]...)
		cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
		session, err := client.Connect(ctx, &sdk.CommandTransport{Command: cmd}, &sdk.ClientSessionOptions{ProtocolVersion: version})
		if err != nil {
			t.Fatal(err)
		}
		defer session.Close()

		opening := session.InitializeResult()
		seen := transcript{"version": jsonrpc.String(opening.ProtocolVersion), "server": marshal(t, opening.ServerInfo)}
		seen["tools"] = marshal(t, must(session.ListTools(ctx, nil))(t).Tools)
		seen["prompts"] = marshal(t, must(session.ListPrompts(ctx, nil))(t).Prompts)
		seen["resources"] = marshal(t, must(session.ListResources(ctx, nil))(t).Resources)
		seen["templates"] = marshal(t, must(session.ListResourceTemplates(ctx, nil))(t).ResourceTemplates)
		w.openGate(t)
		var reports []jsonrpc.Value
		for _, c := range calls {
			params := &sdk.CallToolParams{Name: c.Name, Arguments: c.Arguments}
			if c.Progress > 0 {
				params.SetProgressToken("the-token")
			}
			seen[c.Name] = marshal(t, must(session.CallTool(ctx, params))(t))
			for range c.Progress {
				select {
				case report := <-progress:
					reports = append(reports, report)
				case <-ctx.Done():
					t.Fatalf("%s reported only %s", c.Name, reports)
				}
			}
		}
		seen["progress"] = jsonrpc.Array(reports...)
		return seen
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func marshal[T any](t *testing.T, value T) jsonrpc.Value {
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Error(err)
	}
	return encoded
}
