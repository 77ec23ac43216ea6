//go:build unix

// Package front tests `preheat serve --http` as the real binary, with real clients and a real proxy.
package front

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// An idle connection would make each drain linger for a second.
func TestMain(m *testing.M) {
	http.DefaultTransport.(*http.Transport).DisableKeepAlives = true
	m.Run()
}

// silent is a server that never answers, yet ends with its input.
var silent = []string{"sh", "-c", "cat >/dev/null"}

func start(t *testing.T, servers testkit.Commands, flags ...string) testkit.Front {
	t.Helper()
	args := append([]string{"serve", "--no-auth", "-c", servers.File(t)}, flags...)
	return testkit.StartFront(t, testkit.Command(t, testkit.Home(t), args...))
}

func get(t *testing.T, f testkit.Front, path, token string) (status int, body string) {
	t.Helper()
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+f.Address+path, nil)
	request.Header.Set("Authorization", "Bearer "+token)
	status, body, err := do(http.DefaultClient, request)
	if err != nil {
		t.Fatal(err)
	}
	return status, body
}

func do(client *http.Client, request *http.Request) (status int, body string, err error) {
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// call calls a tool as a modern client, and returns the text of its result.
func call(ctx context.Context, client *http.Client, url, token, tool, arguments string) (string, error) {
	params := jsonrpc.Value(testkit.CallParams(tool, arguments)).Set(testkit.Handshake(mcp.LatestModern).Params.Get(mcp.Meta), mcp.Meta)
	message := jsonrpc.NewRequest(jsonrpc.Int(1), mcp.CallTool, params)
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(string(message.Bytes())))
	request.Header = http.Header{
		"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"},
		"Mcp-Protocol-Version": {mcp.LatestModern}, "Mcp-Method": {mcp.CallTool}, "Mcp-Name": {tool},
	}
	status, body, err := do(client, request)
	result := jsonrpc.Value(body).Get("result")
	if err == nil && (status != http.StatusOK || result == nil || result.Get("isError").IsTrue()) {
		err = fmt.Errorf("%d %s", status, body)
	}
	return testkit.Text(result), err
}

func connect(t *testing.T, url, version string) *sdk.ClientSession {
	t.Helper()
	client := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, nil)
	session, err := client.Connect(t.Context(), &sdk.StreamableClientTransport{Endpoint: url}, &sdk.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	return session
}

func pidOf(t *testing.T, session *sdk.ClientSession, tool string) int {
	t.Helper()
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(`{"pid":true}`)})
	if err != nil {
		t.Fatal(err)
	}
	pid, err := strconv.Atoi(result.Content[0].(*sdk.TextContent).Text)
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

func TestModernClientsShareAProcessAndLegacyOnesDoNot(t *testing.T) {
	t.Parallel()
	f := start(t, testkit.Commands{"db": testkit.Mock(t, "db", "--era", "both")})
	var sessions []*sdk.ClientSession
	var pids []int
	for _, version := range []string{mcp.LatestModern, mcp.LatestModern, mcp.LatestLegacy, "2025-03-26"} {
		session := connect(t, f.URL, version)
		sessions = append(sessions, session)
		pids = append(pids, pidOf(t, session, "db__db_query"))
	}
	if pids[0] != pids[1] || len(slices.Compact(slices.Sorted(slices.Values(pids)))) != 3 {
		t.Fatalf("the clients reached the processes %v", pids)
	}
	_ = sessions[2].Close()
	testkit.Gone(t, pids[2])
	if pidOf(t, sessions[3], "db__db_query") != pids[3] {
		t.Error("one client's end touched another's server")
	}
	f.Terminate()
	if f.Wait() != 0 {
		t.Error("SIGTERM did not end serve with status 0")
	}
	testkit.Gone(t, pids...)
}

func TestAnUnusedSessionEndsWithItsProcesses(t *testing.T) {
	t.Parallel()
	record := testkit.NewRecord(t)
	f := start(t, testkit.Commands{"db": testkit.Mock(t, "db", "--record", record.Path)}, "--session-idle", "500ms")
	initialize := testkit.Handshake(mcp.LatestLegacy).Message(jsonrpc.Int(1))
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, f.URL, strings.NewReader(string(initialize.Bytes())))
	request.Header.Set("Content-Type", "application/json")
	if status, body, err := do(http.DefaultClient, request); status != http.StatusOK {
		t.Fatal(status, body, err)
	}
	testkit.Eventually(t, "the session and its server have ended", func() bool {
		_, metrics := get(t, f, "/metrics", "")
		return strings.Contains(metrics, "preheat_legacy_sessions 0\n") &&
			len(slices.DeleteFunc(record.Starts(), func(pid int) bool { return !testkit.Alive(pid) })) <= 1 // the pool's
	})
}

func TestDualEraClientsGetTheEraThatEveryServerHas(t *testing.T) {
	t.Parallel()
	for era, want := range map[string]string{"modern": mcp.LatestModern, "legacy": mcp.LatestLegacy} {
		servers := testkit.Commands{"new": testkit.Mock(t, "new", "--era", "modern"), "db": testkit.Mock(t, "db", "--era", era)}
		t.Run(era+"/go-sdk", func(t *testing.T) {
			session := connect(t, start(t, servers).URL, "")
			pidOf(t, session, "db__db_query")
			pidOf(t, session, "new__new_query")
			if session.InitializeResult().ProtocolVersion != want {
				t.Errorf("the client settled on %s", session.InitializeResult().ProtocolVersion)
			}
		})
		t.Run(era+"/typescript", func(t *testing.T) {
			script, _ := filepath.Abs("testdata/client.cjs")
			node := exec.Command(testkit.Program(t, "node"), script, start(t, servers).URL, "db__db_query")
			node.Env = append(os.Environ(), "NODE_PATH="+filepath.Join(testkit.NodeModule(t, "@modelcontextprotocol/client"), "..", ".."))
			if got := testkit.RunCommand(t, node); got.Stdout != want+" hello\n" {
				t.Errorf("the client printed %q\n%s", got.Stdout, got.Stderr)
			}
		})
	}
}

func TestALegacyServerIsNotSharedUnasked(t *testing.T) {
	t.Parallel()
	record := testkit.NewRecord(t)
	f := start(t, testkit.Commands{"db": testkit.Mock(t, "db", "--record", record.Path)})
	if _, err := call(t.Context(), http.DefaultClient, f.URL, "", "db__db_query", "{}"); err == nil || !strings.Contains(err.Error(), "--start shared") {
		t.Errorf("a modern call got %v", err)
	}
	if status, body := get(t, f, "/readyz", ""); status != http.StatusOK || len(record.Received(mcp.CallTool)) > 0 {
		t.Errorf("/readyz says %d %s, and the server got %d calls", status, body, len(record.Received(mcp.CallTool)))
	}
}

func TestALegacyServerIsSharedWhenAsked(t *testing.T) {
	t.Parallel()
	home := testkit.Home(t)
	t.Cleanup(func() { testkit.Run(t, home, "stop") })
	config := testkit.Commands{"db": testkit.Mock(t, "db")}.File(t)
	f := testkit.StartFront(t, testkit.Command(t, home, "serve", "--no-auth", "--start", "shared", "-c", config))
	first := connect(t, f.URL, "")
	second := connect(t, f.URL, "")
	if first.InitializeResult().ProtocolVersion != mcp.LatestModern || pidOf(t, first, "db__db_query") != pidOf(t, second, "db__db_query") {
		t.Error("two modern clients did not share the server")
	}
}

func TestTheTokenIsRequiredAndGoesNoFurther(t *testing.T) {
	t.Parallel()
	home := testkit.Home(t)
	config := testkit.Commands{"db": testkit.Mock(t, "db", "--era", "modern")}.File(t)
	var stored struct{ Token string }
	for _, given := range []string{"", "", "from-the-environment"} {
		serve := testkit.Command(t, home, "serve", "-c", config)
		serve.Env = append(serve.Env, "PREHEAT_TOKEN="+given)
		f := testkit.StartFront(t, serve)
		if stored.Token == "" { // the second start must keep it
			data, _ := os.ReadFile(home.Path("http", "token.json"))
			if err := json.Unmarshal(data, &stored); err != nil {
				t.Fatal(err)
			}
		}
		token := cmp.Or(given, stored.Token)
		if seen, err := call(t.Context(), http.DefaultClient, f.URL, token, "db__db_query", `{"env":"PREHEAT_TOKEN"}`); err != nil || seen != "" {
			t.Errorf("with the token: the server saw %q, %v", seen, err)
		}
		_, told := get(t, f, "/readyz", token)
		if _, stranger := get(t, f, "/readyz", ""); !strings.HasPrefix(told, `{"ready":["db"],"missing":[]`) || stranger != "OK\n" {
			t.Errorf("/readyz says %q with the token, and %q without", told, stranger)
		}
		if status, _ := get(t, f, "/mcp", ""); status != http.StatusUnauthorized || strings.Contains(f.Stderr(), token) {
			t.Errorf("without the token: %d; stderr: %s", status, f.Stderr())
		}
	}
}

func TestBadUsage(t *testing.T) {
	t.Parallel()
	config := testkit.Commands{"db": testkit.Mock(t, "db")}.File(t)
	for flags, want := range map[string]string{
		"--http 0.0.0.0:0 --no-auth": "loopback only", "--http localhost": "give a port", "--http 0 --max-sessions 0": "at least 1",
	} {
		got := testkit.Run(t, testkit.Home(t), append([]string{"serve", "-c", config}, strings.Fields(flags)...)...)
		if got.Status != 2 || !strings.Contains(got.Stderr, want) {
			t.Errorf("%s: %+v", flags, got)
		}
	}
}

func TestReadinessAndMetricsFollowTheServers(t *testing.T) {
	t.Parallel()
	f := start(t, testkit.Commands{
		"fs": testkit.Mock(t, "fs", "--era", "modern"), "search": silent,
	})
	if status, body := get(t, f, "/readyz?need=fs", ""); status != http.StatusOK {
		t.Fatal(status, body)
	}
	var result server.Result
	status, body := get(t, f, "/readyz?need=fs,search&deadline=50ms", "")
	_ = json.Unmarshal([]byte(body), &result)
	if status != http.StatusServiceUnavailable ||
		!slices.Equal(result.Ready, []string{"fs"}) || len(result.Missing) != 1 || result.Missing[0].State != server.Starting {
		t.Errorf("got %d %s", status, body)
	}

	if _, err := call(t.Context(), http.DefaultClient, f.URL, "", "fs__fs_query", `{"crash":1}`); err == nil {
		t.Error("a call that crashed its server succeeded")
	}
	if _, err := call(t.Context(), http.DefaultClient, f.URL, "", "fs__fs_query", `{}`); err != nil {
		t.Fatal(err)
	}
	_, metrics := get(t, f, "/metrics", "")
	for _, want := range []string{
		`preheat_server_state{server="fs",state="ready"} 1`, `preheat_server_state{server="search",state="ready"} 0`,
		`preheat_server_ready_seconds{server="fs"} `, `preheat_server_restarts_total{server="fs"} 1`,
		`preheat_call_duration_seconds_count{server="fs"} 1`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("no %s in\n%s", want, metrics)
		}
	}
}

func TestAProbeBringsBackAFailedServer(t *testing.T) {
	t.Parallel()
	script := filepath.Join(t.TempDir(), "env")
	f := start(t, testkit.Commands{"db": append([]string{script}, testkit.Mock(t, "db", "--era", "modern")...)})
	if status, body := get(t, f, "/readyz", ""); status != http.StatusServiceUnavailable || !strings.Contains(body, `"failed"`) {
		t.Fatal(status, body)
	}
	if err := os.Symlink(testkit.Program(t, "env"), script); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "the replica is ready", func() bool {
		status, _ := get(t, f, "/readyz", "")
		return status == http.StatusOK
	})
}

func TestAHeldCallIsMetered(t *testing.T) {
	t.Parallel()
	f := start(t, testkit.Commands{"db": silent}, "--deadline", "50ms")
	if _, err := call(t.Context(), http.DefaultClient, f.URL, "", "db__db_query", `{}`); err == nil || !strings.Contains(err.Error(), mcp.MetaMissing) {
		t.Errorf("the call got %v", err)
	}
	if _, metrics := get(t, f, "/metrics", ""); !strings.Contains(metrics, `preheat_call_held_seconds_count{server="db"} 1`) {
		t.Error(metrics)
	}
}

func TestAColdListWaitsForTheServers(t *testing.T) {
	t.Parallel()
	f := start(t, testkit.Commands{"db": testkit.Mock(t, "db", "--era", "modern", "--boot", "300ms")})
	list, err := connect(t, f.URL, "").ListTools(t.Context(), nil)
	if err != nil || !slices.ContainsFunc(list.Tools, func(tool *sdk.Tool) bool { return tool.Name == "db__db_query" }) {
		t.Errorf("got %+v, %v", list, err)
	}
}
