//go:build unix

package catalog

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func (d *desk) autoSession(folder string) *testkit.Client {
	c := d.session(folder, claude, "--start", "auto")
	c.Tools()
	return c
}

// status waits until `preheat status` says something, however its lines are wrapped.
func (d *desk) status(says string) {
	d.t.Helper()
	testkit.Eventually(d.t, "a status with: "+says, func() bool {
		return strings.Contains(strings.Join(strings.Fields(d.preheat("shop", "status")), " "), says)
	})
}

// idleSessions runs three sessions that boot the server and never call it.
func (d *desk) idleSessions() {
	d.t.Helper()
	for range 3 {
		c := d.autoSession("shop")
		d.status("ready")
		d.status("fresh for s: a start is put off only")
		c.Close()
	}
}

func TestAutoDefersAServerThatGoesUnused(t *testing.T) {
	d := newDesk(t, plainly)
	d.idleSessions()
	c := d.autoSession("shop")
	d.status("lazy for s: unused in this project's last three sessions")
	testkit.Equal(t, "starts", len(d.starts()), 3)
	c.Close()

	c = d.autoSession("shop/src")
	d.status("fresh for s: the catalogue has not been confirmed")
	c.Close()
	c = d.autoSession("blog")
	d.status("fresh for s: a start is put off only")
	c.Close()

	c = d.autoSession("shop")
	d.status("lazy for s")
	testkit.Has(t, c.Call("s_query", `{"echo":"woken"}`), "woken")
	c.Close()
	defer d.autoSession("shop").Close()
	d.status("fresh for s: a start is put off only")
}

func TestAutoKeepsAServerThatSpeaksUnasked(t *testing.T) {
	d := newDesk(t, plainly, "--stdout", `{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"up"}}`)
	d.idleSessions()
	defer d.autoSession("shop").Close()
	d.status("fresh for s: messages have arrived without a call")
}

func TestAutoKeepsAContainerBehindAScript(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("names a script's process after its file")
	}
	d := newDesk(t, `~/wrapper "$@"`)
	testkit.WriteProgram(t, d.path("wrapper"), "#!/bin/sh\n~/docker \"$@\"\n")
	testkit.WriteProgram(t, d.path("docker"), "#!/bin/sh\n\"$@\"\nexit\n")
	d.idleSessions()
	defer d.autoSession("shop").Close()
	d.status("fresh for s: preheat cannot look into a container")
}

func TestACalledServerHoldsOthersBackOnlyWhileItBoots(t *testing.T) {
	d := newDesk(t, plainly)
	d.preheat("shop", d.onServer("warm", "--client", "claude-code")...)
	lock := d.path(".preheat/boot.lock")
	d.write("shut", "")
	c := d.session("shop", claude)
	c.Tools()
	testkit.Equal(t, "claimed without a call", state.IsLocked(lock), false)
	call := c.Post(mcp.CallTool, testkit.CallParams("s_query", "{}"))
	testkit.Eventually(t, "the claim", func() bool {
		_, err := os.Stat(lock)
		return err == nil
	})
	d.must(os.Remove(d.path("shut")))
	c.Reply(call)
	testkit.Eventually(t, "its end", func() bool { return !state.IsLocked(lock) })
}
