package install

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

const codexFile = ".codex/config.toml"

func turnWaitLine(value string) string {
	return "mcp_optional_startup_grace_ms = " + value + " # set by preheat install\n"
}

func TestAMergedEntryGetsALauncherAndKeepsItsArguments(t *testing.T) {
	needScripts(t)
	s := scratch(t)
	const before = "[mcp_servers.a]\ncommand = 'C:\\x' # why\nargs = ['y']\nrequired = true\nstartup_timeout_sec = 45"
	install(t, s, put(t, codexFile, before))
	s.Options = options(t, "--idle 1m")
	install(t, s, codexFile)

	shim := open(t, codexFile)[0].Entries[0].Shim
	expect(t, codexFile, turnWaitLine("5000")+strings.Replace(before, `'C:\x'`, document.Quote(shim.Launcher), 1))
	testkit.Equal(t, "the flags", strings.Join(shim.Args(), " "), "--stand-in 43s --start auto --idle 1m0s --required")
	testkit.Equal(t, "the command", strings.Join(shim.Command, " "), `C:\x y`)
	check(t, os.RemoveAll(string(s.Home)))
	uninstall(t, s, codexFile)
	expect(t, codexFile, before)
}

func TestAnEntryWhoseLauncherIsGoneIsMendedOrRestored(t *testing.T) {
	needScripts(t)
	const before = "mcp_optional_startup_grace_ms = 1\n[mcp_servers.a]\ncommand = 'x'\nargs = ['y']\n"
	for _, deleted := range []string{folderInHome + "/launchers", folderInHome} {
		s := scratch(t)
		install(t, s, put(t, codexFile, before))
		check(t, os.RemoveAll(deleted))
		plan := planInstall(t, s)
		testkit.Equal(t, "the command to warm", strings.Join(plan.Starts[0].Entry.Argv, " "), "x y")
		carryOut(t, s, plan)
		testkit.Equal(t, "the mended command", strings.Join(open(t, codexFile)[0].Entries[0].Shim.Command, " "), "x y")

		check(t, os.RemoveAll(deleted))
		uninstall(t, s)
		expect(t, codexFile, before)
	}

	s := scratch(t)
	install(t, s, put(t, codexFile, before))
	check(t, os.RemoveAll(folderInHome))
	check(t, os.RemoveAll(string(s.Home)))
	testkit.Has(t, uninstall(t, s), lostLauncher)
}

func TestTheWaitIsSetForACodexThatHasNoConfigYet(t *testing.T) {
	s := scratch(t)
	install(t, s)
	testkit.Equal(t, "Codex's folder is there", exists(".codex"), false)

	check(t, os.Mkdir(".codex", 0o700))
	install(t, s)
	install(t, s)
	expect(t, codexFile, turnWaitLine("5000"))
	uninstall(t, s)
	testkit.Equal(t, "the config is there", exists(codexFile), false)

	install(t, s)
	put(t, codexFile, content(t, codexFile)+"model = 'a'\n")
	uninstall(t, s)
	expect(t, codexFile, "model = 'a'\n")
}

func TestTheFirstTurnWaitsByTheSlowestStartOfAnUnfrontedServer(t *testing.T) {
	const before = "[mcp_servers.far]\nurl = 'http://far/mcp'\n[mcp_servers.near]\ncommand = 'x'\n"
	for slowest, want := range map[time.Duration]string{time.Millisecond: "5000", 3 * time.Second: "9000", time.Minute: "15000"} {
		s := scratch(t)
		install(t, s, put(t, codexFile, before))
		for i, e := range open(t, codexFile)[0].Entries {
			spec, err := e.Server()
			check(t, err)
			record := journal.Open(s.Home, spec, nil, nil)
			record.RecordStart([]time.Duration{slowest, time.Hour}[i])
			record.Close()
		}
		install(t, s, codexFile)
		testkit.Has(t, content(t, codexFile), turnWaitLine(want))
		uninstall(t, s, codexFile)
		expect(t, codexFile, before)
	}
}

func TestTheWaitFitsIntoAnyFileAndYieldsToTheUser(t *testing.T) {
	s := scratch(t)
	for before, after := range map[string]string{
		"":                                  turnWaitLine("5000"),
		"#:schema x\n[a]":                   "#:schema x\n" + turnWaitLine("5000") + "[a]",
		"\ufeffa.b = 1\r\n":                 "\ufeff" + strings.ReplaceAll(turnWaitLine("5000"), "\n", "\r\n") + "a.b = 1\r\n",
		"mcp_optional_startup_grace_ms = 0": "mcp_optional_startup_grace_ms = 0",
	} {
		install(t, s, put(t, codexFile, before))
		expect(t, codexFile, after)
		uninstall(t, s, codexFile)
		expect(t, codexFile, before)
	}

	install(t, s, put(t, codexFile, ""))
	put(t, codexFile, turnWaitLine("700"))
	install(t, s, codexFile)
	uninstall(t, s, codexFile)
	expect(t, codexFile, turnWaitLine("700"))
}
