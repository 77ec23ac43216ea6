package install

import (
	"os"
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

func TestWhereNoLineIsAddedTheUserHearsWhatIsUncovered(t *testing.T) {
	for want, arrange := range map[string]func(*Setup){
		"--no-shell":         func(s *Setup) { s.NoShell = true },
		"none of bash":       func(*Setup) { t.Setenv("SHELL", "/bin/tcsh") },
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
