//go:build unix

package launcher_test

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
)

func (d *desk) updateDue(line []string) bool {
	return launcher.Find(server.Spec{Name: "about", Command: line, Dir: d.dir, Env: d.env}, d.home).UpdateDue()
}

func TestANewVersionIsInstalledBesideTheRunningOne(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	line := npx("-y", pkg)
	d.visit(line)
	d.registry.publish(release{Name: pkg, Version: "2.0.0"})

	old := d.open(d.wrap("run", line))
	first := old.about()
	testkit.Eventually(t, "the update is done", func() bool { return strings.Contains(d.logs(), pkg+"@2.0.0 is installed") })
	check(t, syscall.Kill(first.PID, syscall.SIGKILL))
	testkit.Gone(t, first.PID)
	if again := old.about(); first.Version != "1.0.0" || again.Version != "1.0.0" || again.File != first.File {
		t.Errorf("the session ran %s, and after a crash %s", first.Version, again.Version)
	}

	d.registry.Asked()
	d.write("hold", "") // the server does not start while this exists, so the list is the catalogue's
	next := d.open(d.wrap("run", line))
	listed := next.listedVersion()
	check(t, os.Remove(filepath.Join(d.root, "hold")))
	if listed != "2.0.0" || next.about().Version != "2.0.0" || !next.skipped() {
		t.Errorf("a new session lists %s and runs %s", listed, next.about().Version)
	}
	if d.registry.Asked() > 0 || d.updateDue(line) {
		t.Error("the registry is asked again within the hour")
	}
	d.ageStore()
	if !d.updateDue(line) {
		t.Error("no update is due after two hours")
	}
}

func TestEachEntryTakesAVersionOnceItsCatalogueIsLearned(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	first := npx("-y", pkg, "first")
	second := npx("-y", pkg, "second")
	d.run(d.wrap("warm", first)...)
	d.run(d.wrap("warm", second)...)
	d.registry.publish(release{Name: pkg, Version: "2.0.0"})
	d.run(d.wrap("warm", first)...)
	if got := d.visit(d.wrap("run", npx("-y", pkg, "new"))); got.Version != "2.0.0" {
		t.Errorf("a new entry, which has no catalogue to keep, runs %s", got.Version)
	}
	d.registry.Asked()
	if got := d.visit(d.wrap("run", second)); got.Version != "1.0.0" {
		t.Errorf("an entry runs %s before its catalogue is learned", got.Version)
	}
	testkit.Eventually(t, "the second entry has its update", func() bool { return strings.Count(d.logs(), "is installed") == 2 })
	if got := d.visit(d.wrap("run", second)); got.Version != "2.0.0" || d.registry.Asked() > 0 {
		t.Errorf("the second entry runs %s, or the registry was asked again", got.Version)
	}
}

func TestAMirrorMayNameAnotherHostForItsArchives(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	origin, err := url.Parse(d.registry.URL())
	check(t, err)
	mirror := httptest.NewServer(httputil.NewSingleHostReverseProxy(origin))
	defer mirror.Close()
	d.env = append(d.env, "npm_config_allow_remote=all") // or npm 12 refuses the other host
	line := npx("-y", "--registry", mirror.URL, pkg)
	want := d.visit(line)
	d.run(d.wrap("warm", line)...)
	s := d.open(d.wrap("run", line))
	if got := s.about(); !s.skipped() || got.File != want.File {
		t.Errorf("%s ran, want %s and no npm\n%s", got.File, want.File, s.Stderr())
	}
}

func TestATagTakesTheProjectsCopyWhileTheRegistryNamesIt(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.write("work/package.json", "{}")
	d.run("npm", "install", pkg)
	line := npx("-y", pkg+"@latest")
	d.run(d.wrap("warm", line)...)
	if got := d.expectSame(line...); !strings.HasPrefix(got.File, d.dir) {
		t.Errorf("%s ran", got.File)
	}
	d.registry.publish(release{Name: pkg, Version: "2.0.0"})
	d.run(d.wrap("warm", line)...)
	if got := d.visit(d.wrap("run", line)); got.Version != "2.0.0" {
		t.Errorf("version %s runs", got.Version)
	}
}

func TestRestartTakesTheNewVersionAtOnce(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	line := npx("-y", pkg+"@latest")
	d.run(d.wrap("warm", line)...)
	s := d.open(d.wrap("run", line))
	s.about()
	d.registry.publish(release{Name: pkg, Version: "2.0.0"})
	d.run(testkit.Binary(t), "restart", "about")
	if listed := s.listedVersion(); listed != "2.0.0" || s.about().Version != "2.0.0" {
		t.Errorf("the session lists %s and runs %s\n%s", listed, s.about().Version, d.logs())
	}
}

func TestOldVersionsGoUnlessASessionHasThem(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	line := npx("-y", pkg)
	d.visit(line)
	update := func(version string) report {
		d.registry.publish(release{Name: pkg, Version: version})
		d.run(d.wrap("warm", line)...)
		return d.visit(d.wrap("run", line))
	}
	second := update("2.0.0")
	holder := d.open(d.wrap("run", line))
	holder.about()
	update("3.0.0")
	if withdrawn := update("1.0.0"); withdrawn.Version != "1.0.0" {
		t.Errorf("%s still runs after the tag was moved back", withdrawn.Version)
	}
	d.run(d.wrap("warm", line)...)
	_, whileHeld := os.Stat(second.File)
	holder.Close()
	d.run(d.wrap("warm", line)...)
	_, afterwards := os.Stat(second.File)
	if whileHeld != nil || afterwards == nil {
		t.Errorf("the third newest version: while a session had it %v, and afterwards %v", whileHeld, afterwards)
	}
}

func TestAVersionThatDoesNotStartIsNotTaken(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	line := npx("-y", pkg)
	d.visit(line)
	d.registry.publish(release{Name: pkg, Version: "2.0.0", Broken: true})
	d.run(d.wrap("warm", line)...)
	if got := d.visit(d.wrap("run", line)); got.Version != "1.0.0" || !strings.Contains(d.logs(), pkg+"@2.0.0 does not start") {
		t.Errorf("version %s runs\n%s", got.Version, d.logs())
	}
}

func TestAServerThatRunsOnlyOnceIsUpdatedToo(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	d.env = append(d.env, "LOCK="+filepath.Join(d.root, "lock"))
	line := npx("-y", pkg)
	d.visit(line)
	d.registry.publish(release{Name: pkg, Version: "2.0.0"})
	holder := d.open(d.wrap("run", line))
	holder.about()
	testkit.Eventually(t, "the update is done", func() bool { return strings.Contains(d.logs(), pkg+"@2.0.0 is installed") })
	holder.Close()
	if got := d.visit(d.wrap("run", line)); got.Version != "2.0.0" {
		t.Errorf("version %s runs", got.Version)
	}
}

func TestUpdatesAreLookedForOnlyWhereNpxTakesThem(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	for _, written := range []string{pkg, pkg + "@1.0.0", pkg + "@*"} {
		d.visit(npx("-y", written))
	}
	for line, want := range map[string]bool{
		"npx -y " + pkg:               true,
		"npx -y " + pkg + "@1.0.0":    false,
		"npx -y " + pkg + "@*":        false,
		"npx --offline " + pkg:        false,
		"npx --prefer-offline " + pkg: false,
		"npx --no-install " + pkg:     false,
	} {
		if got := d.updateDue(strings.Fields(line)); got != want {
			t.Errorf("%s: an update is due: %v, want %v", line, got, want)
		}
	}
}

// The registry never answers here, so a session that waited for it would not end.
func TestASilentRegistryDelaysNothing(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	line := npx("-y", pkg+"@latest")
	d.visit(line)
	d.registry.FallSilent()
	d.registry.Asked()
	if got := d.visit(d.wrap("run", line)); got.Version != "1.0.0" {
		t.Errorf("version %s runs", got.Version)
	}
	testkit.Eventually(t, "the update asks, although the session has ended", func() bool { return d.registry.Asked() > 0 })
	d.run(testkit.Binary(t), "stop")
	if running := d.storedFiles("/running"); len(running) > 0 {
		t.Errorf("after stop an update still runs: %q", running)
	}
	if d.updateDue(line) {
		t.Error("a registry that did not answer is asked again within the hour")
	}
}

func TestASpareRunsTheInstalledProgramAndFollowsUpdates(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	t.Cleanup(func() { d.run(testkit.Binary(t), "stop") })
	line := npx("-y", pkg)
	d.visit(line)
	d.run(d.wrap("warm", line, "--start", "spare")...)
	d.registry.Asked()
	d.visit(d.wrap("run", line, "--start", "spare"))
	if asked := d.registry.Asked(); asked > 0 {
		t.Errorf("the registry was asked %d times, so the keeper runs npx", asked)
	}
	d.registry.publish(release{Name: pkg, Version: "2.0.0"})
	d.run(d.wrap("warm", line)...)
	if got := d.visit(d.wrap("run", line, "--start", "spare")); got.Version != "2.0.0" {
		t.Errorf("the spare of version %s was taken", got.Version)
	}
}

// Some servers end whoever has their port, so a second copy would cost a session its server.
func TestNoTrialRunsBesideAServerThatMustRunAlone(t *testing.T) {
	for name, variable := range map[string]string{"it has a port": "LISTEN=1", "it serves a job": server.JobSocket + "=/ended/job.sock"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t)
			line := npx("-y", pkg)
			d.visit(line)
			d.registry.publish(release{Name: pkg, Version: "2.0.0"})
			starts := filepath.Join(d.root, "starts")
			d.env = append(d.env, variable, "STARTS="+starts)
			holder := d.open(d.wrap("run", line))
			holder.about()
			testkit.Eventually(t, "the update is done", func() bool { return strings.Contains(d.logs(), pkg+"@2.0.0 is installed") })
			started, err := os.ReadFile(starts)
			check(t, err)
			holder.Close()
			if next := d.visit(d.wrap("run", line)); string(started) != "1.0.0\n" || next.Version != "2.0.0" {
				t.Errorf("%q started during the session, and the next one runs %s", started, next.Version)
			}
		})
	}
}
