//go:build unix

package catalog

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

const plainly = `exec "$@"`

func TestWarmComparesATrustedProjectWithAnEmptyFolder(t *testing.T) {
	d := newDesk(t, plainly)
	d.configure(d.command, "shop")
	testkit.Lacks(t, d.preheat("blog", "warm"), "waits")
	testkit.Equal(t, "starts", strings.Join(d.starts(), " "), "shop scratch")
	testkit.Equal(t, "tools in another project", d.cached("blog", claude), "s_query")
}

func TestWarmStartsNothingInAnUntrustedProject(t *testing.T) {
	d := newDesk(t, plainly)
	d.configure(d.command)
	testkit.Has(t, d.preheat("shop", "warm"), "the next session in a new project waits")
	testkit.Equal(t, "starts", strings.Join(d.starts(), " "), "scratch")
	testkit.Equal(t, "tools before a project has agreed", d.cached("shop", claude), "none")

	c := d.session("shop", claude)
	c.Call("s_query", "{}")
	c.Close()
	testkit.Equal(t, "tools after it has", d.cached("blog", claude), "s_query")
}

func TestOnlyWarmUsesAProjectForAClientWithNoRecordOfTrust(t *testing.T) {
	d := newDesk(t, plainly)
	d.configure(d.command)
	d.write(".cursor/.keep", "")
	d.must(os.Rename(d.path(".claude.json"), d.path(".cursor/mcp.json")))
	testkit.Has(t, d.preheat("shop", "install", "--yes", "--client", "cursor"), "in an empty folder")
	testkit.Equal(t, "starts of install", strings.Join(d.starts(), " "), "scratch")
	d.preheat("shop", "warm")
	testkit.Equal(t, "starts", strings.Join(d.starts(), " "), "scratch shop")
}

func TestAServerThatFollowsItsProjectStaysThere(t *testing.T) {
	d := newDesk(t, `[ -e tools.json ] && exec "$@" --tools-file tools.json; exec "$@"`)
	d.write("shop/tools.json", toolsFile("build"))
	d.configure(d.command, "shop")
	testkit.Has(t, d.preheat("shop", "warm"), "What it offers depends on the project")
	testkit.Equal(t, "tools in the project", d.cached("shop", claude), "build")
	testkit.Equal(t, "tools in another", d.cached("blog", claude), "none")
}

func TestAServerThatNeedsAProjectIsWarm(t *testing.T) {
	d := newDesk(t, `[ -e .git ] || exit 1; exec "$@"`)
	d.configure(d.command, "shop")
	d.preheat("shop", "warm")
	testkit.Equal(t, "tools in a subfolder", d.cached("shop/src", claude), "s_query")
	testkit.Lacks(t, d.preheat("shop", "status"), "fail")
}

func TestWarmByHandServesAClientThatListsOnce(t *testing.T) {
	d := newDesk(t, plainly)
	d.preheat("shop", d.onServer("warm", "--client", "claude-code")...)
	testkit.Equal(t, "tools after another client's warm", d.cached("shop", codex), "none")
	d.preheat("shop", d.onServer("warm")...)
	testkit.Equal(t, "tools", d.cached("shop", codex), "s_query")
}

func TestWarmByHandGivesAClientTheVariablesOfItsEntry(t *testing.T) {
	d := newDesk(t, plainly)
	args, err := json.Marshal(d.onServer("run"))
	d.must(err)
	d.write(".codex/config.toml", fmt.Sprintf("[mcp_servers.s]\ncommand = \"preheat\"\nargs = %s\nenv = { MODE = \"a\" }\n", args))
	d.env = []string{"ONLY_IN_THE_TERMINAL=1"}
	d.preheat("shop", d.onServer("warm")...)
	d.env = []string{"MODE=a"}
	testkit.Equal(t, "tools", d.cached("shop", codex), "s_query")
}

func TestWarmAndRestartSupersede(t *testing.T) {
	d := newDesk(t, `exec "$@" --tools-file ~/tools.json`)
	d.write("tools.json", toolsFile("old"))
	d.preheat("shop", d.onServer("warm")...)
	d.write("tools.json", toolsFile("new"))
	d.preheat("shop/src", d.onServer("warm")...)
	testkit.Equal(t, "tools after warm", d.cached("shop", codex), "new")

	d.write("shut", "")
	testkit.RunCommand(t, d.cmd("blog", d.onServer("warm", "--start-timeout", "50ms")...))
	testkit.Equal(t, "tools after a warm that failed", d.cached("shop", codex), "new")

	testkit.RunCommand(t, d.cmd("shop", "restart", "s"))
	testkit.Equal(t, "tools after restart", d.cached("shop", codex), "none")
}

func TestWarmNeverLetsNpxFetchAProjectsOwnPackage(t *testing.T) {
	d := newDesk(t, plainly)
	d.write("shop/package.json", `{"name":"shop"}`)
	d.write("shop/node_modules/.bin/team-mcp", "")
	d.write("bin/.keep", "")
	testkit.WriteProgram(t, d.path("bin/npx"), "#!/bin/sh\npwd >> ~/starts\nexit 1\n")
	d.env = []string{"PATH=" + d.path("bin") + ":/usr/bin:/bin"}
	for _, test := range []struct {
		command, folder string
		trusted         []string
		args            []string
		says            string
	}{
		{"npx -y team-mcp", "shop", []string{"blog"}, []string{"warm"}, "not been told to trust"},
		{"npx -y team-mcp", "shop", []string{"shop"}, []string{"warm", "--anywhere"}, "leave out --anywhere"},
		{"npx team-mcp", "blog", []string{"blog"}, []string{"warm"}, "npx would download team-mcp"},
	} {
		d.configure(strings.Fields(test.command), test.trusted...)
		testkit.Has(t, testkit.RunCommand(t, d.cmd(test.folder, test.args...)).Stdout, test.says)
	}
	testkit.Equal(t, "starts", len(d.starts()), 0)

	d.configure(strings.Fields("npx -y team-mcp"), "blog", "shop")
	testkit.RunCommand(t, d.cmd("blog", "warm"))
	testkit.Equal(t, "folders", strings.Join(slices.Compact(d.starts()), " "), "shop")
}

func TestWarmBootsSixteenServersAtOnce(t *testing.T) {
	d := newDesk(t, plainly)
	commands := testkit.Commands{}
	for i := range 20 {
		commands[fmt.Sprint("s", i)] = slices.Concat(d.command, []string{"--tools", fmt.Sprint(i + 1)})
	}
	d.write("shut", "")
	warm := d.cmd("shop", "warm", "--client", "claude-code", "-c", commands.File(t))
	d.must(warm.Start())
	testkit.Eventually(t, "the first starts", func() bool { return len(d.starts()) >= 16 })
	d.preheat("shop", "status") // This takes long enough for any further start to show.
	testkit.Equal(t, "starts at once", len(d.starts()), 16)
	d.must(os.Remove(d.path("shut")))
	d.must(warm.Wait())
	testkit.Equal(t, "starts in all", len(d.starts()), 20)
}
