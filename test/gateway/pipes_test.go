package gateway

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// handshakeLines are a legacy handshake as a script has it.
func handshakeLines() string {
	initialize := testkit.Handshake(mcp.LatestLegacy).Message(jsonrpc.String("hello"))
	return line(initialize) + line(jsonrpc.NewNotification(mcp.Initialized, nil))
}

func callLine(id int64, tool, arguments string) string {
	return line(jsonrpc.NewRequest(jsonrpc.Int(id), mcp.CallTool, jsonrpc.Value(testkit.CallParams(tool, arguments))))
}

func line(m jsonrpc.Message) string { return string(m.Bytes()) + "\n" }

// startUnread starts the gateway on pipes that nothing reads until the test does.
func (c *config) startUnread() (stdin io.WriteCloser, stdout *bufio.Reader, wait func() error) {
	cmd := testkit.Command(c.t, c.home, "serve", "-c", c.path)
	stdin, _ = cmd.StdinPipe() // If these fail, so does the start.
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		c.t.Fatal(err)
	}
	watchdog := time.AfterFunc(testkit.Patience, func() { _ = cmd.Process.Kill() })
	c.t.Cleanup(func() {
		watchdog.Stop()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return stdin, bufio.NewReader(output), cmd.Wait
}

func TestAClientMayFinishALargeWriteBeforeItReadsALargeList(t *testing.T) {
	cfg := newConfig(t).mock("a", "--tools", "5000")
	earlier := cfg.start()
	earlier.Initialize()
	earlier.Tools()
	earlier.Close()

	stdin, stdout, _ := cfg.startUnread()
	_, _ = io.WriteString(stdin, handshakeLines())
	_, _ = stdout.ReadString('\n')
	_, _ = io.WriteString(stdin, line(jsonrpc.NewRequest(jsonrpc.Int(1), mcp.Tools.Method(), nil)))
	_, _ = stdout.Peek(1) // The list has begun, and is far larger than a pipe.
	_, err := io.WriteString(stdin, callLine(2, "a__a_query", `{"padding":"`+strings.Repeat("x", 4<<20)+`"}`))
	if err != nil {
		t.Fatalf("the write was blocked until preheat was killed: %v", err)
	}
}

func TestAReaderThatStartsLateGetsAllOutput(t *testing.T) {
	const (
		calls = 3
		size  = 3_000_000
	)
	stdin, stdout, wait := newConfig(t).mock("a").startUnread()
	script := handshakeLines()
	for id := range int64(calls) {
		script += callLine(id, "a__a_query", fmt.Sprintf(`{"size":%d}`, size))
	}
	_, _ = io.WriteString(stdin, script)
	_ = stdin.Close()
	time.Sleep(6 * time.Second) // This is longer than a session has to close.
	output, _ := io.ReadAll(stdout)
	if err := wait(); err != nil || len(output) < calls*size {
		t.Errorf("got %d bytes of %d, and %v", len(output), calls*size, err)
	}
}
