package install

import (
	"os"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// withClaude returns a setup on a machine that has Claude Code.
func withClaude(t *testing.T) Setup {
	needScripts(t)
	s := scratch(t)
	put(t, ".claude.json", "{}")
	return s
}

func TestTheShellsLineComesLastAndGoesWithoutATrace(t *testing.T) {
	for _, before := range []string{"", "alias a=b\n", "alias a=b", "\n\n"} {
		s := withClaude(t)
		t.Setenv("SHELL", "/usr/bin/zsh")
		put(t, ".zshrc", before)
		install(t, s)
		install(t, s)
		testkit.Has(t, "\n"+content(t, ".zshrc"), "\n"+posixLine+"\n")
		testkit.Equal(t, "the gap", FindFolder().PrefixGap(), "")
		t.Setenv("SHELL", "/bin/bash")
		uninstall(t, s)
		expect(t, ".zshrc", before)
	}

	s := withClaude(t)
	t.Setenv("SHELL", "/usr/bin/fish")
	install(t, s)
	expect(t, ".config/fish/config.fish", fishLine+"\n")
	uninstall(t, s)
	testkit.Equal(t, "fish's folder is there", exists(".config/fish"), false)
}

func TestWhatWasAddedAfterTheLineStays(t *testing.T) {
	s := withClaude(t)
	path := put(t, bashStartup(s.system), "before")
	install(t, s)
	put(t, path, content(t, path)+"after\n")
	uninstall(t, s)
	expect(t, path, "before\nafter\n")
}

func TestTheShellsLineComesFirstWhereALastOneWouldNotRun(t *testing.T) {
	for _, before := range []string{"exec fish\n", "if [ -t 1 ]; then exec /bin/zsh -l; fi", "export A=b \\\n"} {
		s := withClaude(t)
		path := put(t, bashStartup(s.system), before)
		install(t, s)
		expect(t, path, posixLine+"\n"+before)
		uninstall(t, s)
		expect(t, path, before)
	}
}

func TestUninstallBreaksNothingThatTheUserPutAroundTheLine(t *testing.T) {
	for edited, want := range map[string]string{
		"if [ -z \"$CI\" ]; then # why\n\tLINE\nfi\n": "if [ -z \"$CI\" ]; then # why\n\ttrue\nfi\n",
		"test -d ~/work &&\nLINE\nrm -f ~/a\n":        "test -d ~/work &&\ntrue\nrm -f ~/a\n",
		"a\r\nLINE\r\nb\r\n":                          "a\r\nb\r\n",
		"export A=b; LINE\n":                          "export A=b; LINE\n",
		"# LINE\n":                                    "# LINE\n",
	} {
		s := withClaude(t)
		install(t, s)
		path := put(t, bashStartup(s.system), strings.Replace(edited, "LINE", posixLine, 1))
		uninstall(t, s)
		expect(t, path, strings.Replace(want, "LINE", posixLine, 1))
	}
}

func TestALineThatIsACommentCoversNothing(t *testing.T) {
	s := withClaude(t)
	install(t, s)
	put(t, bashStartup(s.system), "# "+posixLine+"\n")
	testkit.Has(t, FindFolder().PrefixGap(), "no start-up file")
}

func TestNoEntryGetsACommandThatItsClientWouldSplit(t *testing.T) {
	s := scratch(t)
	t.Setenv("HOME", s.system+"/my home")
	t.Setenv("USERPROFILE", s.system+"/my home")
	path := put(t, "my home/.cursor/mcp.json", oneServer)
	testkit.Has(t, install(t, s), "Cursor would split")
	expect(t, path, oneServer)
}

func TestWhereNoLineIsAddedTheUserHearsWhatIsUncovered(t *testing.T) {
	for want, arrange := range map[string]func(*Setup){
		"--no-shell":         func(s *Setup) { s.NoShell = true },
		"none of bash":       func(*Setup) { t.Setenv("SHELL", "/bin/tcsh") },
		"ZDOTDIR":            func(*Setup) { t.Setenv("SHELL", "/bin/zsh"); put(t, ".zshenv", "ZDOTDIR=~/.config/zsh\n") },
		"read-only":          func(s *Setup) { check(t, os.Chmod(bashStartup(s.system), 0o400)) },
		"replaces":           func(*Setup) { put(t, settings, `{"env": {"CLAUDE_CODE_SHELL_PREFIX": "/bin/logged"}}`) },
		"a space and a dash": func(s *Setup) { t.Setenv("HOME", s.system+"/my -home"); put(t, "my -home/.claude.json", "{}") },
	} {
		s := withClaude(t)
		path := put(t, bashStartup(s.system), "mine\n")
		arrange(&s)
		testkit.Has(t, install(t, s), want, uncovered)
		expect(t, path, "mine\n")
		if FindFolder().PrefixGap() == "" {
			t.Errorf("%s: the prefix counts as set up", want)
		}
	}
}

func TestNamedFilesAndOtherClientsTouchNoShellFile(t *testing.T) {
	s := withClaude(t)
	install(t, s, put(t, ".claude.json", oneServer))
	s.Only, _ = config.ByID("cursor")
	install(t, s)
	testkit.Equal(t, "a start-up file is there", exists(bashStartup(s.system)), false)

	s.Only = nil
	install(t, s)
	uninstall(t, s, ".claude.json")
	testkit.Equal(t, "the gap", FindFolder().PrefixGap(), "")
	testkit.Has(t, hooksOf(t, "SessionStart"), "hook claude")
}

func TestASandboxThatHidesTheHomeKeepsItsRuleForOpenTerminals(t *testing.T) {
	s := withClaude(t)
	const before = `{"sandbox": {"filesystem": {"denyRead": ["~/"]}}}`
	put(t, settings, before)
	install(t, s)
	testkit.Has(t, uninstall(t, s), "terminals that are open")
	testkit.Has(t, content(t, settings), readablePrefix)
	uninstall(t, s)
	expect(t, settings, before)
}

func TestThePrefixIsNotExportedIfTheSandboxRuleCouldNotBeWritten(t *testing.T) {
	s := withClaude(t)
	plan := planInstall(t, s)
	put(t, settings, "{ broken meanwhile")
	for _, r := range plan.Changing() {
		r.Err = r.Write(s.Home)
	}
	testkit.Equal(t, "a start-up file is there", exists(bashStartup(s.system)), false)
}

func TestFlagsForTheServersBehindThePrefixAreKept(t *testing.T) {
	s := withClaude(t)
	for _, flags := range []string{"--start spare --idle 1m", "--deadline 9s", "--idle 0"} {
		s.Options = options(t, flags)
		install(t, s)
	}
	testkit.Has(t, content(t, FindFolder().prefix()), " --deadline 9s --start spare -- ")
}
