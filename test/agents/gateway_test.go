package agents

import (
	"os"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// behindGateway configures the client with one entry, a gateway over these servers, and returns a call to notes through it.
func behindGateway(u *user, servers testkit.Commands) (call, string) {
	u.client.configure(u, entry{name: "gateway", command: []string{u.path("bin/preheat"), "serve", "-c", servers.File(u.t)}})
	read, answer := readNote()
	return call{"gateway", read.server + "__" + read.tool, read.arguments}, answer
}

func TestTheDaemonKeepsNoListOfTheGateway(t *testing.T) {
	eachLaunch(t, []client{codex}, []way{typed}, func(t *testing.T, u *user, w way) {
		read, answer := behindGateway(u, testkit.Commands{"notes": u.notes(0).command})
		u.write(brokenFile, "")
		u.launch(w, newTurn())
		testkit.Has(t, u.status(), `"stand_in": true`)
		u.quit()
		testkit.Has(t, u.run(u.program, "app-server", "daemon", "version"), "running")

		u.must(os.Remove(u.path(brokenFile)))
		mustAnswer(t, u, w, []call{read}, []string{answer})
	})
}

func TestOneBadSchemaCostsTheClientNoOtherTool(t *testing.T) {
	eachLaunch(t, []client{claude}, []way{headless}, func(t *testing.T, u *user, w way) {
		u.write("tools.json", `[{"name":"listy","inputSchema":{"type":"array"}},{"name":"nulls","inputSchema":{"required":null,"properties":{"a":true}}}]`)
		read, answer := behindGateway(u, testkit.Commands{
			"notes": u.notes(0).command,
			"odd":   testkit.Mock(t, "odd", "--tools-file", u.path("tools.json")),
		})
		u.hookByHand("gateway", "preheat hook claude --need gateway")
		mustAnswer(t, u, w, []call{read}, []string{answer})
	})
}
