//go:build unix

package launcher_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
)

// expectSame runs a line through the real npx and through preheat, and compares all that the server can see.
func (d *desk) expectSame(line ...string) report {
	d.t.Helper()
	want := d.visit(line)
	s := d.open(d.wrap("run", line))
	defer s.Close()
	got := s.about()
	if !s.skipped() {
		d.t.Errorf("%q ran through npm\n%s", line, s.Stderr())
	}
	if got.File != want.File || got.Dir != want.Dir || !slices.Equal(got.Argv, want.Argv) || !slices.Equal(got.ExecArgv, want.ExecArgv) {
		d.t.Errorf("%q ran\n%s in %s as %q %q, want\n%s in %s as %q %q",
			line, got.File, got.Dir, got.ExecArgv, got.Argv, want.File, want.Dir, want.ExecArgv, want.Argv)
	}
	// The first two are preheat's on purpose, and the others depend on which shell /bin/sh is.
	differing := []string{"NODE_COMPILE_CACHE", "PYTHONUNBUFFERED", "_", "SHLVL", "OLDPWD"}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(want.Env)), slices.Sorted(maps.Keys(got.Env))) {
		if got.Env[name] != want.Env[name] && !slices.Contains(differing, name) {
			d.t.Errorf("%q has %s=%q, want %q", line, name, got.Env[name], want.Env[name])
			differing = append(differing, name)
		}
	}
	return got
}

func TestFormsOfTheLine(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.registry.publish(release{Name: "many", Version: "1.0.0", Bin: map[string]string{"about-server": "server.js", "many": "server.sh"}})
	d.expectSame("npx", "-y", pkg, "two words", "$HOME", "", "-y", "--", `"'\`)
	d.expectSame("npx", "--yes", "-q", "--", pkg+"@latest")
	d.expectSame("npx", "--prefer-offline", "--node-options=--no-warnings", pkg+"@^1")
	d.expectSame("npx", "-y", "-p", pkg, "about-server", "a")
	d.expectSame("npm", "exec", pkg, "a", "--yes", "--", "--port=7")
	if got := d.expectSame("npx", "-y", "many@1.0.0"); !slices.Contains(got.Argv, "from-shell") {
		t.Errorf("the program named like the package did not run: %q", got.Argv)
	}
}

func TestAProjectsOwnCopyComesFirst(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.write("work/package.json", `{"name":"shop","version":"3.0.0","bin":"./shop.js","config":{"a":{"b":[1,false]}},"engines":{"node":">=1"}}`)
	d.write("work/.npmrc", "cache=~/elsewhere\nteam-colour=${COLOUR} ; a comment\n//other/:_authToken=hidden\n")
	d.env = append(d.env, "COLOUR=green", "NPM_CONFIG_FETCH_RETRIES=1", "VISUAL=ed")
	d.run("npm", "install", pkg)
	d.registry.publish(release{Name: pkg, Version: "2.0.0"})
	d.enter("work/src/deep")
	for word, version := range map[string]string{"about-server": "1.0.0", pkg: "1.0.0", pkg + "@latest": "2.0.0"} {
		if got := d.expectSame("npx", "-y", word); got.Version != version {
			t.Errorf("%s ran %s, want %s", word, got.Version, version)
		}
	}

	launcher.StopUpdates(d.home)
	d.registry.Asked()
	d.run(d.wrap("warm", npx(pkg))...)
	if asked := d.registry.Asked(); asked > 0 {
		t.Errorf("the registry was asked %d times about the project's own copy", asked)
	}
	own := server.Spec{Command: npx("about-server"), Dir: d.dir, Env: d.env}
	elsewhere := server.Spec{Command: own.Command, Dir: d.root, Env: d.env}
	if !launcher.HasOwnCopy(own) || launcher.WouldDownloadUnasked(own, d.home) {
		t.Error("the project's program is not known as its own")
	}
	if launcher.HasOwnCopy(elsewhere) || !launcher.WouldDownloadUnasked(elsewhere, d.home) {
		t.Error("outside the project the line is not known to download a stranger's package")
	}
}

func TestAWorkspaceUsesItsRoot(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.write("work/package.json", `{"name":"all","workspaces":["./apps/*"]}`)
	d.write("work/apps/web/package.json", `{"name":"web","version":"1.0.0"}`)
	d.run("npm", "install", pkg)
	d.enter("work/apps/web/src")
	d.expectSame("npx", pkg)
	d.expectSame("npx", "about-server")
}

func TestAGlobalCopyComesBeforeTheCache(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.visit(npx("-y", pkg))
	d.run("npm", "install", "--global", pkg)
	for _, word := range []string{pkg, "about-server"} {
		if got := d.expectSame("npx", "-y", word); !strings.HasPrefix(got.File, filepath.Join(d.root, "global")) {
			t.Errorf("%s ran %s", word, got.File)
		}
	}
}

func TestTheSameNameInAnotherRegistryIsAnotherPackage(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.visit(npx("-y", pkg))
	private := newRegistry(t)
	private.publish(release{Name: pkg, Version: "0.5.0"})
	d.write("work/.npmrc", "@team:registry="+private.URL()+"\n")
	if got := d.visit(d.wrap("run", npx("-y", pkg))); got.Version != "0.5.0" {
		t.Errorf("version %s ran, which is the other registry's", got.Version)
	}
}

func TestWhatIsNotUnderstoodRunsAsWritten(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.visit(npx("-y", pkg))
	manager := testkit.WriteProgram(t, filepath.Join(d.root, "shims", "npx"), "#!/bin/sh\nexec npx \"$@\"\n")
	for why, argv := range map[string][]string{
		"--launcher keep":    d.wrap("run", npx("-y", pkg), "--launcher", "keep"),
		"an unknown flag":    d.wrap("run", npx("-y", "--foreground-scripts", pkg)),
		"a stand-in for npx": d.wrap("run", []string{manager, "-y", pkg}),
	} {
		s := d.open(argv)
		if s.skipped() {
			t.Errorf("npx was skipped in spite of %s", why)
		}
		s.Close()
	}
}

func TestACopyIsLeftToNpxWhileItMayBeUnfinished(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	line := npx("-y", pkg+"@1.0.0")
	dir := filepath.Dir(d.visit(line).File)
	identity := func() string {
		return launcher.Find(server.Spec{Command: line, Dir: d.dir, Env: d.env}, d.home).Identity()
	}
	check(t, os.Remove(filepath.Join(dir, "..", "..", ".package-lock.json")))
	if got := identity(); got != "" {
		t.Errorf("%s is taken while npm may still be unpacking it", got)
	}
	yesterday := time.Now().AddDate(0, 0, -1)
	check(t, os.Chtimes(filepath.Join(dir, "package.json"), yesterday, yesterday))
	if got := identity(); got != pkg+"@1.0.0" {
		t.Errorf("a day later the program is %q", got)
	}
}

func TestAShortcutThatFailsCostsNoCall(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	line := npx("-y", pkg+"@1.0.0")
	d.env = append(d.env, "NEEDS_NPM=1")
	d.visit(line)
	// Claude Code gets no second try of a start that fails, and the second session's call is held by then.
	for _, session := range []string{"cold", "cached"} {
		c := testkit.Start(t, d.command(d.wrap("run", line)...))
		c.Result(mcp.Initialize, `{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"claude-code","version":"1"}}`)
		c.Notify(mcp.Initialized, "")
		c.Tools()
		if result := c.Call("about", "{}"); result.Get("isError").IsTrue() {
			t.Errorf("%s: %s", session, result)
		}
		c.Close()
	}
	d.run(testkit.Binary(t), "status") // it exits with 1 after an incident
}

func TestTheCompileCacheIsWrittenWhileTheServerRuns(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	if d.run("node", "-p", "typeof require('module').flushCompileCache").Stdout != "function\n" {
		testkit.Missing(t, "Node is older than 22.10")
	}
	d.visit(npx("-y", pkg+"@1.0.0"))
	d.open(d.wrap("run", npx("-y", pkg+"@1.0.0"))).about()
	testkit.Eventually(t, "Node has written its compile cache", func() bool { return len(d.storedFiles("/compiled/")) > 0 })
}

func TestOmittingDevelopmentPackagesSetsNodeEnv(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.write("work/package.json", "{}")
	d.run("npm", "install", pkg)
	for _, npmrc := range []string{"omit=dev", "omit[]=peer\nomit[]=dev"} {
		d.write("work/.npmrc", npmrc)
		if got := d.expectSame("npx", pkg); got.Env["NODE_ENV"] != "production" {
			t.Errorf("with %q, NODE_ENV is %q", npmrc, got.Env["NODE_ENV"])
		}
	}
}

func TestNoSessionWaitsForABootThatInstallsNothing(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	t.Cleanup(func() { d.run(testkit.Binary(t), "stop") })
	line := npx("-y", pkg+"@1.0.0")
	d.visit(line)
	mended := d.env
	d.env = append(slices.Clone(d.env), "HANG=1")
	first := testkit.Start(t, d.command(d.wrap("run", line)...))
	first.Post(mcp.Initialize, string(testkit.Handshake(mcp.LatestLegacy).Params))
	testkit.Eventually(t, "the boot has begun", func() bool { return strings.Contains(first.Stderr(), "retrying") })
	check(t, first.Cmd.Process.Signal(syscall.SIGTERM))
	first.Wait()
	d.env = mended
	d.visit(d.wrap("run", line))
	if logs := d.logs(); !strings.Contains(logs, "a new session needs its place") {
		t.Errorf("the log is\n%s", logs)
	}
}

func TestAProjectsRulesForVersionsKeepOutWhatOthersFetched(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	line := npx("-y", pkg)
	d.visit(line)
	d.registry.publish(release{Name: pkg, Version: "2.0.0"})
	d.run(d.wrap("warm", line)...)

	d.write("careful/package.json", "{}")
	d.write("careful/.npmrc", "before=2001-06-01\n")
	d.enter("careful")
	identity := func() string {
		return launcher.Find(server.Spec{Name: "about", Command: line, Dir: d.dir, Env: d.env}, d.home).Identity()
	}
	if got := identity(); got != "" {
		t.Errorf("%s is taken before npm has applied the project's rules", got)
	}
	d.run(d.wrap("warm", line)...)
	if got := identity(); got != pkg+"@1.0.0" {
		t.Errorf("after an update the program is %q\n%s", got, d.logs())
	}
}

func TestAClientThatNpmStartedPassesItsSettingsOn(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.write("work/package.json", `{"name":"shop","version":"3.0.0","scripts":{"agent":"node -p 'JSON.stringify(process.env)'"}}`)
	var inherited map[string]string
	check(t, json.Unmarshal([]byte(d.run("npm", "run", "--silent", "agent").Stdout), &inherited))
	for name, value := range inherited {
		d.env = append(d.env, name+"="+value)
	}
	d.enter("elsewhere")
	d.expectSame("npx", "-y", pkg+"@1.0.0")
}
