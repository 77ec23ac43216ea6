package conformance

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth/oauthtest"
)

const clientBinary = "PREHEAT_CONFORMANCE_BINARY"

// TestClient has the suite run this same test as its client, once for each scenario. That client
// knows stdio alone, so all that the scenario sees over HTTP is the work of `run --url` and `login`.
func TestClient(t *testing.T) {
	if scenario := os.Getenv("MCP_CONFORMANCE_SCENARIO"); scenario != "" {
		playClient(t, scenario, os.Args[len(os.Args)-1])
		return
	}
	// The scenarios name foreign hosts that a client must not contact. This is as far as one would get.
	fence := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a request was made for %s", r.Host)
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer fence.Close()
	for _, revision := range revisions {
		t.Run(revision, func(t *testing.T) {
			cmd := suite(t, "client", "--requirements", revision, "--timeout", "120000", "--command", os.Args[0]+" -test.run=TestClient$")
			cmd.Env = append(os.Environ(), clientBinary+"="+testkit.Binary(t), "GORACE=atexit_sleep_ms=0",
				"HTTP_PROXY="+fence.URL, "HTTPS_PROXY="+fence.URL, "NO_PROXY=localhost,127.0.0.1")
			output, err := cmd.CombinedOutput()
			required := clientScenarios(t, revision)
			unpassed := slices.DeleteFunc(slices.Clone(required), func(scenario string) bool {
				return regexp.MustCompile(`(?m)^✓ ` + regexp.QuoteMeta(scenario) + `: [1-9]\d* passed, 0 failed$`).Match(output)
			})
			if err != nil || len(unpassed) > 0 {
				t.Fatalf("the suite ended with %v, and these did not pass cleanly: %v\n%s", err, unpassed, output)
			}
			t.Logf("all %d required scenarios passed", len(required))
		})
	}
}

func clientScenarios(t *testing.T, revision string) []string {
	var required struct{ Client []string }
	data, err := os.ReadFile(filepath.Join(testkit.NodeModule(t, "@modelcontextprotocol/conformance"), "requirements", revision+".yaml"))
	if err != nil || yaml.Unmarshal(data, &required) != nil || len(required.Client) == 0 {
		t.Fatalf("the suite's requirements cannot be read: %v", err)
	}
	return required.Client
}

// A clientPlay is one scenario, as an agent and its user go through it.
type clientPlay struct {
	*testing.T
	scenario, url string
	context       jsonrpc.Value
	home          state.Dir
}

func playClient(t *testing.T, scenario, url string) {
	p := clientPlay{t, scenario, url, jsonrpc.Value(os.Getenv("MCP_CONFORMANCE_CONTEXT")), testkit.Home(t)}
	for logins := 0; !p.session(); logins++ {
		if logins == 3 {
			t.Fatal("the server still wants a login")
		}
		p.login()
	}
}

func (p clientPlay) preheat(args ...string) *exec.Cmd {
	cmd := exec.Command(os.Getenv(clientBinary), args...)
	cmd.Env = append(os.Environ(), state.Variable+"="+string(p.home), "PREHEAT_CLIENT_SECRET="+p.context.Get("client_secret").Text())
	return cmd
}

func (p clientPlay) login() {
	id := p.context.Get("client_id").Text()
	if p.scenario == "auth/basic-cimd" {
		id = "https://conformance-test.local/client-metadata.json" // only a name: nobody fetches it
	}
	if output, err := oauthtest.SignIn(p.preheat("login", p.url, "--client-id", id)); err != nil {
		p.Fatalf("login: %v\n%s", err, output)
	}
}

// session uses all that the server offers, and reports false if it is told to log in.
func (p clientPlay) session() bool {
	c := testkit.Start(p.T, p.preheat("run", "--url", p.url))
	defer c.Close()
	var welcome jsonrpc.Value
	capabilities := []string{"elicitation", "roots", "sampling"}
	if os.Getenv("MCP_CONFORMANCE_PROTOCOL_VERSION") < mcp.LatestModern {
		welcome = c.Initialize(capabilities...)
	} else if reply := c.Discover(capabilities...); reply.Code() == mcp.CodeUnsupportedVersion {
		welcome = c.Discover(capabilities...).Body
	} else {
		welcome = reply.Body
	}
	wantsLogin := func(answer jsonrpc.Value) bool { return strings.Contains(string(answer), "preheat login") }
	listed := c.Request(mcp.Tools.Method(), "").Body
	if wantsLogin(listed) {
		return false
	}
	for _, params := range p.calls(listed.Get("tools")) {
		if wantsLogin(p.call(c, params)) {
			return false
		}
	}
	for list, method := range map[mcp.List]string{mcp.Prompts: mcp.GetPrompt, mcp.Resources: mcp.ReadResource} {
		if welcome.Get("capabilities", list.Capability()).Present() {
			for item := range c.List(list).Get(list.Field()).Items() {
				c.Request(method, string(jsonrpc.Object(jsonrpc.F(list.Key(), item.Get(list.Key())))))
			}
		}
	}
	return true
}

// calls returns the calls that the scenario names, or else one for each tool.
func (p clientPlay) calls(tools jsonrpc.Value) (calls []jsonrpc.Value) {
	if named := p.context.Get("toolCalls"); named != nil {
		return slices.Collect(named.Items())
	}
	var schema jsonrpc.Value // of the tool before, which one scenario wants echoed
	for tool := range tools.Items() {
		arguments := jsonrpc.Value(`{"a":5,"b":3,"region":"us-west1"}`)
		if tool.Get("name").Is("json_schema_echo") {
			arguments = jsonrpc.Object(jsonrpc.F("schema", schema))
		}
		calls = append(calls, jsonrpc.Value(testkit.CallParams(tool.Get("name").Text(), string(arguments))))
		schema = tool.Get("inputSchema")
	}
	return calls
}

// call makes a call, and fills in any form that the server asks for in either era's way.
func (p clientPlay) call(c *testkit.Client, params jsonrpc.Value) jsonrpc.Value {
	id := c.Post(mcp.CallTool, string(params))
	for {
		m := c.Await("a reply or a form", func(m jsonrpc.Message) bool { return m.Method == mcp.Elicit || m.IsReply() && string(m.ID) == id })
		switch {
		case m.Kind == jsonrpc.Request:
			c.Answer(m, string(clientForm(m.Body)))
		case m.Body.Get("resultType").Is("input_required"):
			retry := params.Set(m.Body.Get("requestState"), "requestState")
			for key, request := range m.Body.Get("inputRequests").Members() {
				retry = retry.Set(clientForm(request.Get("params")), "inputResponses", key.Text())
			}
			id = c.Post(mcp.CallTool, string(retry))
		default:
			return m.Body
		}
	}
}

// clientForm accepts a form with its defaults.
func clientForm(params jsonrpc.Value) jsonrpc.Value {
	result := jsonrpc.Value(`{"action":"accept","content":{}}`)
	for name, property := range params.Get("requestedSchema", "properties").Members() {
		result = result.Set(property.Get("default"), "content", name.Text())
	}
	return result
}
