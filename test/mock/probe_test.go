package mock_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/link"
	"github.com/preheat-mcp/preheat/internal/probe"
	"github.com/preheat-mcp/preheat/internal/proc"
	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/spec"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/wire"
)

type ignored struct{}

func (ignored) Stderr([]byte) {}
func (ignored) Noise([]byte)  {}

func openProbe(t *testing.T, era protocol.Era, flags ...string) (*probe.Client, error) {
	t.Helper()
	server := spec.Server{Name: "m", Command: testkit.Mock(t, "m", flags...), Env: os.Environ()}
	c, err := probe.Dial(t.Context(), func(context.Context, protocol.Opening) (link.Link, error) {
		return proc.Start(server, ignored{})
	}, probe.Opening(era))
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
		tries, has protocol.Era
	}{
		{"--era=legacy", protocol.Modern, protocol.Legacy},
		{"--era=modern", protocol.Legacy, protocol.Modern},
		{"--era=both", protocol.Modern, protocol.Modern},
		{"--era=both", protocol.Legacy, protocol.Legacy},
		{"--fault=roots", protocol.Legacy, protocol.Legacy},
		{"--fault=exit-on-discover", protocol.Modern, protocol.Legacy},
		{"--fault=mute-discover", protocol.Modern, protocol.Legacy},
		{"--era=modern --boot=5200ms", protocol.Modern, protocol.Modern}, // slow is not silent
	} {
		t.Run(test.flags, func(t *testing.T) {
			t.Parallel()
			c, err := openProbe(t, test.tries, append(strings.Fields(test.flags), "--tools=3", "--page-size=1")...)
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "the era", c.Opening().Era, test.has)
			list, err := c.List(t.Context(), protocol.Tools)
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
	_, err := openProbe(t, protocol.Legacy, "--exit=3")
	if exit, ok := errors.AsType[*link.ExitError](err); !ok || exit.Status != 3 {
		t.Errorf("opening a server that exits: %v, want status 3", err)
	}

	record := testkit.NewRecord(t)
	c, err := openProbe(t, protocol.Legacy, "--record", record.Path)
	equal(t, "opening", err, nil)
	_, err = c.Call(t.Context(), "other", nil)
	if refusal, ok := errors.AsType[*probe.Refusal](err); !ok || refusal.Code != wire.CodeInvalidParams {
		t.Errorf("calling an unknown tool: %v, want a refusal", err)
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = c.Call(ctx, "m_query", wire.Value(`{"hang":true}`))
	equal(t, "a call that was given up", err, context.Canceled)
	testkit.Eventually(t, "the server is told", func() bool { return len(record.Received(protocol.Cancelled)) == 1 })
}
