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

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// What every client answers when it is asked; testdata/client.mjs says the same.
const sampled, elicited, root = "a sampled word", "Elicited Name", "file:///the-root"

func TestSDKsSeeTheSameEveryWay(t *testing.T) {
	t.Parallel()
	legacyOnly := server{"legacy server", everything(t), []call{
		tool("trigger-sampling-request", `{"prompt":"a word"}`, sampled),
		tool("trigger-elicitation-request", `{}`, elicited),
		tool("get-roots-list", `{}`, root),
		{"trigger-long-running-operation", wire.Value(`{"duration":0.03,"steps":3}`), 3, "completed"},
	}}
	bothEras := server{"server of both eras", goServer(t), []call{
		tool("test_input_required_result_sampling", `{}`, sampled),
		tool("test_input_required_result_elicitation", `{}`, elicited),
		tool("test_input_required_result_list_roots", `{}`, root),
		{"test_tool_with_progress", wire.EmptyObject, 3, "the-token"},
	}}
	// Each start of Node costs a third of a second, so a client meets only the servers that tell something new.
	for _, pair := range []struct {
		client   string
		converse func(t *testing.T, w way, calls []call) transcript
		server   server
		version  string
	}{
		{"go legacy", goClient(protocol.LatestLegacy), bothEras, protocol.LatestLegacy},
		{"go modern", goClient(protocol.LatestModern), bothEras, protocol.LatestModern},
		{"go modern", goClient(protocol.LatestModern), legacyOnly, protocol.LatestLegacy},
		{"typescript v1", typeScriptClient("v1"), bothEras, protocol.LatestLegacy},
		{"typescript v2", typeScriptClient("v2"), bothEras, protocol.LatestModern},
		{"typescript v2", typeScriptClient("v2"), legacyOnly, protocol.LatestLegacy},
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
		progress := make(chan wire.Value, 100)
		client := mcp.NewClient(&mcp.Implementation{Name: "go-sdk", Version: "1"}, &mcp.ClientOptions{
			CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
				return &mcp.CreateMessageResult{Role: "assistant", Model: "none", Content: &mcp.TextContent{Text: sampled}}, nil
			},
			ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": elicited}}, nil
			},
			ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
				progress <- marshal(t, r.Params)
			},
		})
		client.AddRoots(&mcp.Root{URI: root})
		cmd := exec.Command(w.Command[0], w.Command[1:]...)
		cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
		session, err := client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, &mcp.ClientSessionOptions{ProtocolVersion: version})
		if err != nil {
			t.Fatal(err)
		}
		defer session.Close()

		opening := session.InitializeResult()
		seen := transcript{"version": wire.String(opening.ProtocolVersion), "server": marshal(t, opening.ServerInfo)}
		seen["tools"] = marshal(t, must(session.ListTools(ctx, nil))(t).Tools)
		seen["prompts"] = marshal(t, must(session.ListPrompts(ctx, nil))(t).Prompts)
		seen["resources"] = marshal(t, must(session.ListResources(ctx, nil))(t).Resources)
		seen["templates"] = marshal(t, must(session.ListResourceTemplates(ctx, nil))(t).ResourceTemplates)
		w.openGate(t)
		var reports []wire.Value
		for _, c := range calls {
			params := &mcp.CallToolParams{Name: c.Name, Arguments: c.Arguments}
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
		seen["progress"] = wire.Array(reports...)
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

func marshal[T any](t *testing.T, value T) wire.Value {
	encoded, err := json.Marshal(value)
	if err != nil {
		t.Error(err)
	}
	return encoded
}
