package mock_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

type ignored struct{}

func (ignored) Stderr([]byte) {}
func (ignored) Noise([]byte)  {}

func openProbe(t *testing.T, era mcp.Era, flags ...string) (*inspect.Client, error) {
	t.Helper()
	server := server.Spec{Name: "m", Command: testkit.Mock(t, "m", flags...), Env: os.Environ()}
	c, err := inspect.Dial(t.Context(), func(context.Context, handshake.Request) (transport.Link, error) {
		return proc.Start(server, ignored{})
	}, inspect.OwnHandshake(era))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	_, err = c.Open(t.Context())
	return c, err
}

func TestProbeFindsTheServersEra(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		flags      string
		tries, has mcp.Era
	}{
		{"--era=legacy", mcp.Modern, mcp.Legacy},
		{"--era=modern", mcp.Legacy, mcp.Modern},
		{"--era=both", mcp.Modern, mcp.Modern},
		{"--era=both", mcp.Legacy, mcp.Legacy},
		{"--fault=roots", mcp.Legacy, mcp.Legacy},
		{"--fault=exit-on-discover", mcp.Modern, mcp.Legacy},
		{"--fault=mute-discover", mcp.Modern, mcp.Legacy},
		{"--era=modern --boot=5200ms", mcp.Modern, mcp.Modern}, // slow is not silent
	} {
		t.Run(test.flags, func(t *testing.T) {
			t.Parallel()
			c, err := openProbe(t, test.tries, append(strings.Fields(test.flags), "--tools=3", "--page-size=1")...)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "the era", c.Handshake().Era, test.has)
			list, err := c.List(t.Context(), mcp.Tools)
			equal(t, "listing", err, nil)
			equal(t, "tools on all pages", len(slices.Collect(list.Get("tools").Items())), 3)
			result, err := c.Call(t.Context(), "m_query", nil)
			equal(t, "calling", err, nil)
			equal(t, "the result", testkit.Text(result), "m: ok")
		})
	}
}

func TestProbeReportsWhyThereIsNoResult(t *testing.T) {
	t.Parallel()
	_, err := openProbe(t, mcp.Legacy, "--exit=3")
	if exit, ok := errors.AsType[*transport.ExitError](err); !ok || exit.Status != 3 {
		t.Errorf("the handshake with a server that exits: %v, want status 3", err)
	}

	record := testkit.NewRecord(t)
	c, err := openProbe(t, mcp.Legacy, "--record", record.Path)
	equal(t, "the handshake", err, nil)
	_, err = c.Call(t.Context(), "other", nil)
	if refusal, ok := errors.AsType[*inspect.Refusal](err); !ok || refusal.Code != jsonrpc.CodeInvalidParams {
		t.Errorf("calling an unknown tool: %v, want a refusal", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = c.Call(ctx, "m_query", jsonrpc.Value(`{"hang":true}`))
	equal(t, "a call that was given up", err, context.Canceled)
	testkit.Eventually(t, "the server is told", func() bool { return len(record.Received(mcp.Cancelled)) == 1 })
}
