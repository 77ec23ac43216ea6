package gateway

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestAToolThatItsEntrySwitchesOffIsNeitherListedNorRun(t *testing.T) {
	for key, tools := range map[string]string{"disabled_tools": `["drop"]`, "includeTools": `["query"]`} {
		t.Run(key, func(t *testing.T) {
			c := newConfig(t).offering("db", "query", "drop")
			client := c.entry("db", c.servers.Get("db").Set(jsonrpc.Value(tools), key)).session()
			testkit.Equal(t, "tools", toolsOf(client), "db__query preheat_status")
			reply := client.Request(mcp.CallTool, `{"name":"db__drop"}`)
			testkit.Equal(t, "the call is refused", reply.Kind == jsonrpc.Error || reply.Body.Get("isError").IsTrue(), true)
		})
	}
}

func TestAnAddressThatClaudeCodeForbidsIsNotReached(t *testing.T) {
	t.Parallel()
	project := t.TempDir()
	err := os.Mkdir(filepath.Join(project, ".claude"), 0o700)
	if err != nil {
		t.Fatal(err)
	}
	const address = "http://127.0.0.1:9/mcp"
	write(t, filepath.Join(project, ".claude", "settings.json"), fmt.Sprintf(`{"deniedMcpServers": [{"serverUrl": %q}]}`, address))
	cmd := testkit.Command(t, testkit.Home(t), "run", "--name", "docs", "--url", address)
	cmd.Env = append(cmd.Env, "CLAUDE_PROJECT_DIR="+project)
	outcome := testkit.RunCommand(t, cmd)
	testkit.Equal(t, "it fails", outcome.Status != 0, true)
	testkit.Has(t, outcome.Stderr, `"docs"`, "deniedMcpServers")
}

func TestAServerThatIsSetOffStartsWithItsSessionAndListsLive(t *testing.T) {
	tools := filepath.Join(t.TempDir(), "tools.json")
	write(t, tools, `[{"name":"old","inputSchema":{"type":"object"}}]`)
	c := newConfig(t).mock("db", "--tools-file", tools).warm()
	write(t, tools, `[{"name":"new","inputSchema":{"type":"object"}}]`)
	testkit.Equal(t, "the status of set", testkit.Run(t, c.home, "set", "db", "--off").Status, 0)
	testkit.Equal(t, "tools", toolsOf(c.session("--start", "lazy")), "db__new preheat_status")
}
