//go:build unix

package keeper_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// An installer makes the entry's boot last for as long as it is busy, as a launcher's does while it installs.
type installer struct {
	*entry
	files string
}

func (e *entry) behindInstaller() installer {
	files := e.t.TempDir()
	const script = `echo $$ >>"$0/launches"; while [ -e "$0/busy" ]; do sleep 0.02; done; exec "$@"`
	e.command = append([]string{"sh", "-c", script, files}, e.command...)
	return installer{e, files}
}

func (i installer) begin()  { must(i.t, os.WriteFile(filepath.Join(i.files, "busy"), nil, 0o600)) }
func (i installer) finish() { must(i.t, os.Remove(filepath.Join(i.files, "busy"))) }

func (i installer) launches() (pids []int) {
	lines, _ := os.ReadFile(filepath.Join(i.files, "launches")) // There may have been none.
	for line := range strings.FieldsSeq(string(lines)) {
		pid, err := strconv.Atoi(line)
		must(i.t, err)
		pids = append(pids, pid)
	}
	return pids
}

// interrupt has a session that begins with this message and is ended by a signal in mid-boot.
// It returns the booting process.
func (i installer) interrupt(begin func(session), stay time.Duration) int {
	earlier := len(i.launches())
	s := i.start()
	begin(s)
	testkit.Eventually(i.t, "the boot has begun", func() bool { return len(i.launches()) > earlier })
	time.Sleep(stay)
	signal(i.t, s.Cmd.Process.Pid, syscall.SIGTERM)
	s.Wait()
	return i.launches()[earlier]
}

func initialize(s session) {
	s.Post(mcp.Initialize, string(testkit.Handshake(mcp.LatestLegacy).Params))
}
func probe(s session) { s.Post(mcp.Discover, string(testkit.Handshake(mcp.LatestModern).Params)) }

// settle is long enough for a shim to have begun watching for signals.
const settle = 300 * time.Millisecond

func TestFirstBootIsFinishedAndLearned(t *testing.T) {
	for name, c := range map[string]struct {
		mode  string
		mock  []string
		begin func(session)
	}{
		"fresh":                  {"fresh", nil, initialize},
		"spare":                  {"spare", nil, initialize},
		"shared":                 {"shared", nil, initialize},
		"after a probe":          {"fresh", nil, probe},
		"after an ignored probe": {"fresh", []string{"--fault", "mute-discover"}, probe},
	} {
		t.Run(name, func(t *testing.T) {
			i := newEntry(t, c.mode, c.mock...).behindInstaller()
			i.begin()
			booting := i.interrupt(c.begin, settle)
			equal(t, "the boot goes on", testkit.Alive(booting), true)
			i.finish()
			i.awaitReceived(mcp.Tools.Method(), 1)
			equal(t, "the process that was asked", i.record.Starts()[0], booting)
			switch c.mode {
			case "shared":
				testkit.Eventually(t, "it is unused", func() bool { return i.kept(server.Ready).Sessions == 0 })
			case "spare":
				i.kept(server.Ready, booting)
			default:
				testkit.Gone(t, booting)
				testkit.Eventually(t, "the keeper has left", func() bool { return !i.hasKeeper() })
			}

			testkit.Run(t, i.home, "stop")
			i.begin()
			defer i.finish()
			equal(t, "the tools of a session whose server is still booting", fmt.Sprint(i.open().Tools()), "[db_query]")
		})
	}
}

func TestFirstBootThatIsSlowToListIsLearned(t *testing.T) {
	e := newEntry(t, "fresh")
	// The server's input stops before the first list until a file exists.
	const slow = `while read -r line; do
		case $line in *tools/list*) echo >asked; until [ -e listed ]; do sleep 0.02; done; esac
		printf '%s\n' "$line"
	done | "$@"`
	e.command = append([]string{"sh", "-c", slow, "sh"}, e.command...)
	s := e.open()
	testkit.Eventually(t, "the list is asked for", func() bool {
		_, err := os.Stat(filepath.Join(e.dir, "asked"))
		return err == nil
	})
	time.Sleep(settle)
	signal(t, s.Cmd.Process.Pid, syscall.SIGTERM)
	s.Wait()
	must(t, os.WriteFile(filepath.Join(e.dir, "listed"), nil, 0o600))
	testkit.Gone(t, e.record.Starts()...)
	testkit.Eventually(t, "the keeper has left", func() bool { return !e.hasKeeper() })

	must(t, os.Remove(filepath.Join(e.dir, "listed")))
	equal(t, "the tools of a session whose server has yet to list them", fmt.Sprint(e.open().Tools()), "[db_query]")
}

func TestInterruptedUpdateIsTakenOver(t *testing.T) {
	i := newEntry(t, "fresh").behindInstaller()
	i.visit()
	i.begin()
	// Under load the first may pass for an ordinary boot, which ends with its session.
	booting := i.interrupt(initialize, settle)
	if !testkit.Alive(booting) {
		booting = i.interrupt(initialize, settle)
	}
	launches := len(i.launches())

	short := i.open()
	testkit.Eventually(t, "the boot is taken over", func() bool { return strings.Contains(i.log(), "took over the boot") })
	short.Close()
	equal(t, "the boot goes on after a further session", testkit.Alive(booting), true)

	s := i.open()
	testkit.Eventually(t, "it is taken over again", func() bool { return strings.Count(i.log(), "took over the boot") == 2 })
	i.finish()
	equal(t, "the session's process", s.pid(), booting)
	equal(t, "launches", len(i.launches()), launches)
	equal(t, "initialize requests", len(i.record.Received(mcp.Initialize)), 2)
	s.Close()
	testkit.Gone(t, booting)
}

func TestSessionWaitsForABootThatItCannotTake(t *testing.T) {
	i := newEntry(t, "fresh").behindInstaller()
	i.begin()
	booting := i.interrupt(initialize, settle)
	i.env = []string{"DB_TOKEN=other-token"}
	s := i.start()
	initialize(s)
	time.Sleep(settle)
	equal(t, "launches while the first installs", len(i.launches()), 1)
	i.finish()
	s.Next()
	s.Notify(mcp.Initialized, "")
	equal(t, "its token", testkit.Text(s.query(`{"env":"DB_TOKEN"}`)), "other-token")
	equal(t, "the first still runs", testkit.Alive(booting), false)
}

func TestLegacySessionTakesOverABootThatWasOnlyProbed(t *testing.T) {
	i := newEntry(t, "fresh").behindInstaller()
	i.begin()
	booting := i.interrupt(probe, settle)
	s := i.start()
	initialize(s)
	testkit.Eventually(t, "the boot is taken over", func() bool { return strings.Contains(i.log(), "took over the boot") })
	i.finish()
	s.Next()
	s.Notify(mcp.Initialized, "")
	equal(t, "the session's process", s.pid(), booting)
}

func TestStopEndsABootThatIsCarriedOn(t *testing.T) {
	i := newEntry(t, "fresh").behindInstaller()
	i.begin()
	booting := i.interrupt(initialize, settle)
	equal(t, "stop", testkit.Run(t, i.home, "stop").Stdout, fmt.Sprintf("Stopped db (fresh, pid %d).\n", booting))
	equal(t, "it still runs", testkit.Alive(booting), false)
}

func TestOrdinaryBootEndsWithItsSession(t *testing.T) {
	i := newEntry(t, "fresh", "--boot", "2s").behindInstaller()
	i.visit()
	booting := i.interrupt(initialize, settle)
	equal(t, "it outlives its session", testkit.Alive(booting), false)
	equal(t, "a keeper was started", i.hasKeeper(), false)
}

func TestBootOfAScriptThatHasChangedSinceIsNotHandedOn(t *testing.T) {
	i := newEntry(t, "fresh").behindInstaller()
	change := i.throughScript()
	i.begin()
	defer i.finish()
	s := i.start()
	initialize(s)
	testkit.Eventually(t, "the boot has begun", func() bool { return len(i.launches()) > 0 })
	time.Sleep(settle)
	change()
	signal(t, s.Cmd.Process.Pid, syscall.SIGTERM)
	s.Wait()
	equal(t, "the old script's boot goes on", testkit.Alive(i.launches()[0]), false)
}

// behindPort makes the entry a server that listens on a port and then, with HANG set, never finishes its boot.
func (i installer) behindPort() {
	const script = `
		const [files, ...command] = process.argv.slice(1);
		require('net').createServer().listen(0, '127.0.0.1', () => {
			require('fs').appendFileSync(files + '/launches', process.pid + '\n');
			if (process.env.HANG) return setInterval(() => console.error('retrying'), 100);
			require('child_process').spawn(command[0], command.slice(1), { stdio: 'inherit' }).on('exit', process.exit);
		});`
	i.command = append([]string{testkit.Program(i.t, "node"), "-e", script, i.files}, i.command...)
}

func TestBootThatListensOnAPortGivesWayToTheMendedEntry(t *testing.T) {
	for name, moreArguments := range map[string][]string{"another variable": nil, "another argument": {"--tool", "1ms"}} {
		t.Run(name, func(t *testing.T) {
			i := installer{newEntry(t, "fresh"), t.TempDir()}
			i.behindPort()
			i.env = []string{"HANG=1"}
			hanging := i.interrupt(initialize, settle)
			equal(t, "the boot goes on", testkit.Alive(hanging), true)
			i.env = nil
			i.command = append(i.command, moreArguments...)
			i.visit()
			equal(t, "it still has its port", testkit.Alive(hanging), false)
		})
	}
}

func TestDoctorStartsNothingBesideAnUnfinishedBoot(t *testing.T) {
	i := newEntry(t, "fresh").behindInstaller()
	i.begin()
	booting := i.interrupt(initialize, settle)
	entry, err := json.Marshal(map[string]any{"command": i.command[0], "args": i.command[1:]})
	must(t, err)
	config := filepath.Join(i.dir, "mcp.json")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `{"mcpServers":{"db":%s}}`, entry), 0o600))
	doctor := testkit.Command(t, i.home, "doctor", "-c", config, "--timeout", "2m")
	doctor.Dir = i.dir
	must(t, doctor.Start())
	time.Sleep(2 * settle)
	launches := len(i.launches())
	i.finish()
	err = doctor.Wait()
	equal(t, "launches while the first installs", launches, 1)
	must(t, err)
	equal(t, "the first still runs", testkit.Alive(booting), false)
}
