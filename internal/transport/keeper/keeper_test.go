package keeper

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"testing"

	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// serveHere runs a keeper in the test's process, which relays spares as it must on Windows,
// and lets a shared session fall 1 MiB behind.
func serveHere(t *testing.T) Client {
	c := Client{Home: testkit.Home(t), Executable: testkit.Binary(t)}
	k := c.newDaemon(nil)
	k.relays = true
	k.maxBacklog = 1 << 20
	report, reporter := io.Pipe()
	served := make(chan error, 1)
	go func() {
		served <- k.serve(t.Context(), reporter)
		_ = reporter.Close()
	}()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	if _, err := bufio.NewReader(report).ReadString('\n'); err != nil {
		t.FailNow()
	}
	return c
}

func TestRelayedSpare(t *testing.T) {
	c := serveHere(t)
	record := testkit.NewRecord(t)
	opening := testkit.Handshake(mcp.LatestLegacy, "roots")
	s := server.Spec{
		Name: "db", Command: testkit.Mock(t, "db", "--fault", "late-roots", "--record", record.Path),
		Dir: testkit.Root(), Env: os.Environ(), Options: server.Options{Start: server.Spare},
	}
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	j := journal.Open(c.Home, s, nil, nil)
	defer j.Close()
	dial := c.Dialer(s, j, func(context.Context, handshake.Request) (transport.Link, error) {
		return nil, errors.New("started fresh")
	})
	if err := c.Prepare(ctx, s, opening); err != nil {
		t.Fatal(err)
	}
	// The second round takes the replacement, as a rule while it boots.
	for round := range 2 {
		client, err := inspect.Dial(ctx, dial, opening)
		if err != nil {
			t.Fatal(err)
		}
		_, err = client.Open(ctx)
		if err == nil {
			_, err = client.List(ctx, mcp.Tools) // the server answers once it has the roots
		}
		if err != nil {
			t.Fatal(err)
		}
		result, err := client.Call(ctx, "db_query", jsonrpc.Value(`{"pid":true}`))
		client.Close()
		pid := record.Starts()[round]
		if err != nil || testkit.Text(result) != strconv.Itoa(pid) || testkit.Alive(pid) {
			t.Fatalf("round %d: got %s, %v; want process %d, and that it has ended", round, result, err, pid)
		}
	}
	if n := len(record.Received(mcp.Initialized)); n != 2 {
		t.Errorf("two servers were sent initialized %d times", n)
	}
}

func TestKeeperOfAnotherVersion(t *testing.T) {
	for version, want := range map[int]noteKind{protocolVersion - 1: noteEnded, protocolVersion + 1: noteRetired} {
		c, err := connect(serveHere(t).Home.Path(folder, socketName))
		if err != nil {
			t.Fatal(err)
		}
		c.out.Send(encode(request{Version: version, Op: opTake}))
		c.out.Flush()
		if got, err := c.await(t.Context(), testkit.Patience); err != nil || got.Kind != want {
			t.Errorf("version %d got %q, %v; want %q", version, got.Kind, err, want)
		}
		c.close()
	}
}

func TestWithoutAnExecutableServersStartFresh(t *testing.T) {
	h := testkit.Home(t)
	fresh := errors.New("started fresh")
	s := server.Spec{Command: []string{"server"}, Dir: testkit.Root(), Options: server.Options{Start: server.Shared}}
	dial := Client{Home: h}.Dialer(s, nil, func(context.Context, handshake.Request) (transport.Link, error) { return nil, fresh })
	if _, err := dial(t.Context(), testkit.Handshake(mcp.LatestLegacy)); !errors.Is(err, fresh) {
		t.Errorf("got %v", err)
	}
	if files, _ := os.ReadDir(string(h)); len(files) > 0 {
		t.Errorf("the home has %v", files)
	}
}

func TestSessionThatStopsReadingIsCutOffAlone(t *testing.T) {
	c := serveHere(t)
	record := testkit.NewRecord(t)
	opening := testkit.Handshake(mcp.LatestLegacy)
	s := server.Spec{
		Name: "db", Command: testkit.Mock(t, "db", "--record", record.Path),
		Dir: testkit.Root(), Env: os.Environ(), Options: server.Options{Start: server.Shared},
	}
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	j := journal.Open(c.Home, s, nil, nil)
	defer j.Close()
	dial := c.Dialer(s, j, func(context.Context, handshake.Request) (transport.Link, error) {
		return nil, errors.New("started fresh")
	})
	reader, err := inspect.Dial(ctx, dial, opening)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	if _, err := reader.Open(ctx); err != nil {
		t.Fatal(err)
	}
	deaf, err := dial(ctx, opening)
	if err != nil {
		t.Fatal(err)
	}
	defer deaf.Close()
	for id, arguments := range []string{`{"hang":true}`, `{"size":4000000}`} {
		deaf.Send(jsonrpc.NewRequest(jsonrpc.Int(int64(id)), mcp.CallTool, jsonrpc.Value(testkit.CallParams("db_query", arguments))))
	}
	deaf.Flush()
	testkit.Eventually(t, "the session's other call is cancelled", func() bool { return len(record.Received(mcp.Cancelled)) == 1 })
	result, err := reader.Call(ctx, "db_query", jsonrpc.Value(`{"pid":true}`))
	if err != nil || testkit.Text(result) != strconv.Itoa(record.Starts()[0]) {
		t.Errorf("the session that reads got %s, %v", result, err)
	}
}
