//go:build unix

package remote

import (
	"os"
	"syscall"
	"testing"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth/oauthtest"
)

func TestAShimThatStopsInTheMiddleOfARenewalHoldsUpNobody(t *testing.T) {
	for name, signal := range map[string]os.Signal{"suspended": syscall.SIGSTOP, "killed": syscall.SIGKILL} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := testkit.Home(t)
			server := oauthtest.New(t, new(counter).legacy())
			login(t, h, server.URL)
			first := legacy(shim(t, h, server.URL))
			second := legacy(shim(t, h, server.URL))
			want(t, count(first), "call 1")
			want(t, count(second), "call 2")

			signalled := make(chan error, 1)
			server.Set(func(s *oauthtest.Settings) { s.OnRefresh = func() { signalled <- first.Cmd.Process.Signal(signal) } })
			server.Expire()
			first.Post(mcp.CallTool, testkit.CallParams("count", "{}"))
			testkit.Equal(t, "the signal's error", <-signalled, nil)
			defer first.Kill()
			want(t, count(second), "call 3")
			testkit.Equal(t, "refreshes", len(server.Requests("refresh_token")), 1)
		})
	}
}
