package preheat_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/preheat-mcp/preheat"
	"github.com/preheat-mcp/preheat/internal/mock"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// The test binary is its own server, which shows that the library needs no preheat binary.
func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "be-server" {
		boot, _ := time.ParseDuration(os.Args[3])
		if err := mock.Run(mock.Options{Name: os.Args[2], Init: boot, Tools: 1, Era: "legacy"}, os.Stdin, os.Stdout, os.Stderr); err != nil {
			log.Fatal(err)
		}
		return
	}
	home, err := os.MkdirTemp("", "preheat")
	if err != nil {
		log.Fatal(err)
	}
	_ = os.Setenv("PREHEAT_HOME", home)
	_ = os.Setenv("GORACE", "atexit_sleep_ms=0")
	goleak.VerifyTestMain(m, goleak.Cleanup(func(status int) {
		_ = os.RemoveAll(home)
		os.Exit(status)
	}))
}

func serverCommand(name string, boot time.Duration) []string {
	self, _ := os.Executable()
	return []string{self, "be-server", name, boot.String()}
}

func open(t *testing.T, options preheat.Options) *preheat.Gateway {
	t.Helper()
	options.Home = t.TempDir()
	if options.Config == "" {
		options.Servers = []preheat.Server{{Name: "a", Command: serverCommand("a", 0)}}
	}
	gateway, err := preheat.Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = gateway.Close() })
	return gateway
}

// connect returns a session and the process id of the server that answers it.
func connect(t *testing.T, gateway *preheat.Gateway, options *mcp.ClientOptions) (*mcp.ClientSession, int) {
	t.Helper()
	conn, err := gateway.Dial()
	if err != nil {
		t.Fatal(err)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, options).Connect(t.Context(), &mcp.IOTransport{Reader: conn, Writer: conn}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "a__a_query", Arguments: map[string]bool{"pid": true}})
	if err != nil {
		t.Fatal(err)
	}
	text, _ := result.Content[0].(*mcp.TextContent)
	pid, err := strconv.Atoi(text.Text)
	if err != nil {
		t.Fatal(err)
	}
	return session, pid
}

func readyPID(t *testing.T, gateway *preheat.Gateway) int {
	t.Helper()
	for status := range gateway.Watch(t.Context()) {
		if status.State == preheat.Ready {
			return status.PID
		}
	}
	t.Fatal("the watch ended")
	return 0
}

func TestFirstConnectionGetsTheRunningServersAndOthersTheirOwn(t *testing.T) {
	gateway := open(t, preheat.Options{})
	started := readyPID(t, gateway)
	session, first := connect(t, gateway, nil)
	testkit.Equal(t, "the first connection's server", first, started)
	_, second := connect(t, gateway, nil)
	testkit.Equal(t, "the second shares it", second == first, false)

	_ = session.Close()
	testkit.Equal(t, "it outlives its connection", testkit.Alive(first), false)
	if _, err := gateway.Await(t.Context(), "a"); err != nil {
		t.Error(err)
	}
	_ = gateway.Close()
	testkit.Equal(t, "it outlives the gateway", testkit.Alive(second), false)
	if _, err := gateway.Dial(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Dial after Close: %v", err)
	}
	for range gateway.Watch(context.Background()) {
		continue // the watch must end by itself
	}
}

func TestServersAreToldWhatTheClientCanDo(t *testing.T) {
	eliciting := &mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "decline"}, nil
	}}
	for _, declared := range [][]string{nil, {"roots", "elicitation"}} {
		gateway := open(t, preheat.Options{Capabilities: declared})
		started := readyPID(t, gateway)
		_, answering := connect(t, gateway, eliciting)
		testkit.Equal(t, fmt.Sprint("same server after declaring ", declared), answering == started, declared != nil)
	}
}

func TestOpensAConfigFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.toml")
	argv := serverCommand("a", 0)
	toml := fmt.Sprintf("[mcp_servers.a]\ncommand = %q\nargs = [%q, %q, %q]\n", argv[0], argv[1], argv[2], argv[3])
	if err := os.WriteFile(path, []byte(toml), 0o600); err != nil {
		t.Fatal(err)
	}
	gateway := open(t, preheat.Options{Config: path})
	connect(t, gateway, nil)
	_, err := gateway.Await(t.Context(), "b")
	testkit.Has(t, fmt.Sprint(err), `unknown server "b"; the known ones are a`)
}

func TestOpenRefusesBadOptions(t *testing.T) {
	server := preheat.Server{Name: "a", Command: []string{"x"}}
	for want, options := range map[string]preheat.Options{
		"a Command or a URL": {Servers: []preheat.Server{{Name: "a"}}},
		"two servers":        {Servers: []preheat.Server{server, server}},
		"unknown server":     {Servers: []preheat.Server{server}, Need: []string{"b"}},
		"absent.json":        {Config: "absent.json"},
	} {
		_, err := preheat.Open(options)
		testkit.Has(t, fmt.Sprint(err), want)
	}
}
