package preheat_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/preheat-mcp/preheat"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestAToolThatTheConfigSwitchesOffDoesNotRun(t *testing.T) {
	entry := func(name string) string {
		argv := serverCommand(name, 0)
		return fmt.Sprintf("[mcp_servers.%s]\ncommand = %q\nargs = [%q, %q, %q]\n", name, argv[0], argv[1], argv[2], argv[3])
	}
	path := filepath.Join(t.TempDir(), "config.toml")
	err := os.WriteFile(path, []byte(entry("a")+entry("b")+"disabled_tools = ['b_query']\n"), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	gateway := open(t, preheat.Options{Config: path})
	session, _ := connect(t, gateway, nil)
	_, err = gateway.Await(t.Context(), "b")
	testkit.Equal(t, "waiting for the server", err, nil)
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "b__b_query"})
	testkit.Equal(t, "the call is refused", err != nil || result.IsError, true)
}
