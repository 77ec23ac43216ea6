package profile

import (
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestNpxIsMeasuredAsTheClientStartsIt(t *testing.T) {
	entry := server.Spec{Name: "memory", Command: []string{"npx", "-y", "server-memory"}}
	for name, c := range map[string]struct {
		fronted, skippable bool
		launcher           server.LauncherMode
		advice             string
	}{
		"through preheat":               {fronted: true, skippable: true},
		"through preheat, but with npx": {fronted: true, advice: "Install the package and run its program directly to save that."},
		"direct":                        {skippable: true, launcher: server.KeepLauncher, advice: "A server that starts through preheat saves that."},
	} {
		s := newSubject(nil, entry, Options{Fronted: map[string]bool{entry.ID(): c.fronted}})
		testkit.Equal(t, name+": the launcher", s.entry.Launcher, c.launcher)
		s.adviseOnLauncher(c.skippable)
		_, remedy, _ := strings.Cut(strings.Join(s.Advice, " "), "before the server starts. ")
		testkit.Equal(t, name+": the advice", remedy, c.advice)
	}
}
