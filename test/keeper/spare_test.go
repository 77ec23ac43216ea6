//go:build unix

package keeper_test

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestSpareIsOneSessionsAloneAndReplacedAfterTheLast(t *testing.T) {
	e := newEntry(t, "spare")
	spare := e.warm()
	boots := len(e.record.Starts())
	e.awaitReceived(mcp.Initialized, boots)

	first := e.open()
	equal(t, "the first session's process", first.pid(), spare.PID)
	equal(t, "initialize requests", len(e.record.Received(mcp.Initialize)), boots)
	equal(t, "initialized notifications", len(e.record.Received(mcp.Initialized)), boots)

	second := e.open()
	fresh := second.pid()
	equal(t, "the second session shares it", fresh == spare.PID, false)

	first.Close()
	equal(t, "the spare outlives its session", testkit.Alive(spare.PID), false)
	equal(t, "the second session's process", second.pid(), fresh)
	equal(t, "a replacement was started early", strings.Count(e.log(), "the keeper started"), 1)

	second.Close()
	next := e.kept(server.Ready, spare.PID)
	equal(t, "the next session's process", e.visit(), next.PID)
}

func (e *entry) log() string { return testkit.Run(e.t, e.home, "logs", e.name).Stdout }

func TestTakenSpareNeedsNoKeeper(t *testing.T) {
	e := newEntry(t, "spare")
	spare := e.warm()
	s := e.open()
	s.pid()
	freeze(t, spare.PreheatPID)
	equal(t, "the process while the keeper is frozen", s.pid(), spare.PID)
	signal(t, spare.PreheatPID, syscall.SIGKILL)
	testkit.Gone(t, spare.PreheatPID)
	equal(t, "the process once the keeper is dead", s.pid(), spare.PID)
	s.Kill()
	testkit.Gone(t, spare.PID)
}

func TestReplacementWaitsForAKilledSessionsServer(t *testing.T) {
	for _, taken := range []bool{false, true} {
		t.Run(map[bool]string{false: "fresh", true: "taken"}[taken], func(t *testing.T) {
			e := newEntry(t, "spare")
			// This server outlives the end of its input, and would hold its port meanwhile.
			e.command = append([]string{"sh", "-c", `"$@"; sleep 0.5`, "sh"}, e.command...)
			if taken {
				e.warm()
			}
			s := e.open()
			leader, err := syscall.Getpgid(s.pid())
			must(t, err)
			testkit.Eventually(t, "the keeper follows the session", func() bool {
				return taken || strings.Contains(e.log(), "the keeper will boot one")
			})
			s.Kill()
			e.kept(server.Ready, leader)
			equal(t, "the old server runs beside its replacement", testkit.Alive(leader), false)
		})
	}
}

func TestSpareIsTakenWhileItBoots(t *testing.T) {
	e := newEntry(t, "spare")
	gate := e.dir + "/gate"
	e.command = append([]string{"sh", "-c", `until [ -e gate ]; do sleep 0.02; done; exec "$@"`, "sh"}, e.command...)
	must(t, os.WriteFile(gate, nil, 0o600))
	first := e.open()
	first.pid()
	must(t, os.Remove(gate))
	first.Close()
	booting := e.kept(server.Starting)

	s := e.open()
	testkit.Eventually(t, "the spare is taken", func() bool { return strings.Contains(e.log(), "took the spare") })
	must(t, os.WriteFile(gate, nil, 0o600))
	equal(t, "the process", s.pid(), booting.PID)
	equal(t, "initialize requests", len(e.record.Received(mcp.Initialize)), 2)
	equal(t, "initialized notifications", len(e.record.Received(mcp.Initialized)), 2)
}

func TestEarlyRequestForRootsReachesTheTaker(t *testing.T) {
	for fault, state := range map[string]server.State{"late-roots": server.Ready, "roots": server.Starting} {
		t.Run(fault, func(t *testing.T) {
			e := newEntry(t, "spare", "--fault", fault)
			visit := func(root string) int {
				s := e.start()
				roots := `{"roots":[{"uri":"file:///` + root + `"}]}`
				defer s.Close()
				id := s.Post(mcp.Initialize, string(testkit.Handshake(mcp.LatestLegacy, "roots").Params))
				var answered bool
				// preheat may ask as well, to choose a catalogue.
				testkit.Eventually(t, "the server has the roots", func() bool {
					for range s.Unread() {
						switch m := s.Next(); {
						case m.Method == mcp.ListRoots:
							s.Answer(m, roots)
						case string(m.ID) == id:
							s.Notify(mcp.Initialized, "")
							answered = true
						}
					}
					return answered && strings.Contains(string(read(t, e.record.Path)), roots)
				})
				s.Tools()
				return s.pid()
			}
			visit("one")
			spare := e.kept(state)
			e.awaitReceived(mcp.Initialize, 2)
			equal(t, "the process", visit("two"), spare.PID)
		})
	}
}

func TestSpareIsOpenedAsTheNextSessionWillBe(t *testing.T) {
	negotiate := func(s session) {
		if s.Discover().Kind != jsonrpc.Result {
			s.Initialize()
		}
	}
	for name, c := range map[string]struct {
		era  string
		open func(session)
	}{
		"after a refused probe":           {"legacy", negotiate},
		"in the modern era":               {"modern", negotiate},
		"for a legacy client, translated": {"modern", func(s session) { s.Initialize() }},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEntry(t, "spare", "--era", c.era)
			first := e.start()
			c.open(first)
			first.Tools()
			first.pid()
			first.Close()
			spare := e.kept(server.Ready)
			second := e.start()
			c.open(second)
			equal(t, "the process", second.pid(), spare.PID)
		})
	}
}

func TestWarmPreparesForTheLastClient(t *testing.T) {
	e := newEntry(t, "spare")
	e.visit("elicitation")
	testkit.Run(t, e.home, "stop")
	spare := e.warm()
	equal(t, "the process", e.visit("elicitation"), spare.PID)
}

func TestServerThatCannotStartGetsNoSpare(t *testing.T) {
	e := newEntry(t, "spare", "--exit", "3")
	e.flags = append(e.flags, "--required")
	s := e.start()
	s.Post(mcp.Initialize, string(testkit.Handshake(mcp.LatestLegacy).Params))
	equal(t, "the exit status", s.Wait(), 3)
	testkit.Eventually(t, "the keeper has left", func() bool { return !e.hasKeeper() })
	equal(t, "a spare was started", strings.Contains(e.log(), "the keeper started"), false)
}

func (e *entry) hasKeeper() bool {
	_, err := os.Lstat(e.home.Path("keeper", "keeper.sock"))
	return err == nil
}

func TestTakenSpareIsRestartedWithItsCause(t *testing.T) {
	e := newEntry(t, "spare")
	spare := e.warm()
	s := e.open()
	lost := testkit.Text(s.query(`{"stderr":"disk on fire","crash":7}`))
	if !strings.Contains(lost, "status 7") || strings.Contains(lost, "disk on fire") {
		t.Errorf("the call got %q", lost)
	}
	equal(t, "it is the same process", s.pid() == spare.PID, false)
	testkit.Eventually(t, "the log has its last output", func() bool { return strings.Contains(e.log(), "disk on fire") })
}

func TestFoldersOrClientsUsedInTurnGetTheSpare(t *testing.T) {
	for name, visit := range map[string]func(e *entry, dirs []string, turn int) int{
		"folders": func(e *entry, dirs []string, turn int) int { e.dir = dirs[turn]; return e.visit() },
		"clients": func(e *entry, _ []string, turn int) int { return e.visit([]string{"sampling", "elicitation"}[turn]) },
	} {
		t.Run(name, func(t *testing.T) {
			e := newEntry(t, "spare")
			dirs := []string{t.TempDir(), t.TempDir()}
			var seen []int
			for i := range 5 {
				var spare int
				if i > 0 {
					spare = e.kept(server.Ready, seen...).PID
				}
				served := visit(e, dirs, i%2)
				equal(t, "session "+strconv.Itoa(i)+" got the spare", served == spare, i >= 3)
				equal(t, "a second process was kept", testkit.Alive(spare) && spare != 0, false)
				seen = append(seen, spare)
			}
		})
	}
}

func TestLogSaysWhyASpareMadeRoom(t *testing.T) {
	e := newEntry(t, "spare")
	e.warm()
	command := e.cmd("run").Args
	config, err := json.Marshal(map[string]any{"mcpServers": map[string]any{"db": map[string]any{"command": command[0], "args": command[1:]}}})
	must(t, err)
	must(t, os.WriteFile(e.dir+"/mcp.json", config, 0o600))
	testkit.Run(t, e.home, "doctor", "-c", e.dir+"/mcp.json")
	equal(t, e.log(), strings.Contains(e.log(), "dropped: the server is being checked"), true)
}

// openAsCodex has a session of a client that leaves its servers running when the user has quit.
func (e *entry) openAsCodex() session {
	s := e.start()
	s.Result(mcp.Initialize, `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"codex-mcp-client","version":"1"}}`)
	s.Notify(mcp.Initialized, "")
	return s
}

func TestSpareDoesNotWaitForASessionThatLingers(t *testing.T) {
	e := newEntry(t, "spare")
	e.openAsCodex().pid()
	spare := e.kept(server.Ready).PID
	equal(t, "the next session's process", e.openAsCodex().pid(), spare)
}

func TestNoSpareIsBootedBesideAServerThatItDisplaces(t *testing.T) {
	e := newEntry(t, "spare")
	e.command = append([]string{"sh", "-c", `kill $(cat pid) 2>/dev/null; echo $$ >pid; exec "$@"`, "sh"}, e.command...)
	s := e.openAsCodex()
	spare := e.kept(server.Ready).PID
	testkit.Gone(t, e.record.Starts()[0])
	equal(t, "the session's next process", s.insist(), spare)
	s.query(`{"sleep_ms":500}`)
	equal(t, "its process later on", s.pid(), spare)
}
