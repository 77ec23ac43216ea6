package overrides

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/server"

	"github.com/preheat-mcp/preheat/internal/state"
)

func parsed(t *testing.T, line string) server.Options {
	t.Helper()
	o, err := server.ParseOptions(strings.Fields(line))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestStoredFlagsLieBetweenTheUsersAndInstalls(t *testing.T) {
	for _, c := range []struct{ entry, chosen, stored, want string }{
		{"--start auto", "start", "--start lazy", "--start lazy"},
		{"--start auto", "", "--start lazy", "--start auto"},
		{"--start spare", "start", "--start lazy", "--start spare"},
		{"--stand-in 28s --start auto", "stand-in start", "--idle 1s", "--stand-in 28s --start auto --idle 1s"},
		{"--required", "required", "--required=false", ""},
		{"--call-timeout 0", "", "--call-timeout 5s", ""},
		{"--deny a", "", "--deny b", "--deny a,b"},
	} {
		stored := Stored{Options: parsed(t, c.stored)}
		applied := stored.Apply(parsed(t, c.entry), server.Wrapping{Chosen: strings.Fields(c.chosen)})
		got := strings.Join(applied.Args(), " ")
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(path, []byte(content), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheNarrowestOverrideWins(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	shop := filepath.Join(root, "shop")
	writeFile(t, filepath.Join(shop, ".git", "worktrees", "fix", "commondir"), "../..\n")
	writeFile(t, filepath.Join(root, "fix", ".git"), "gitdir: "+filepath.Join(shop, ".git", "worktrees", "fix")+"\n")
	home := state.Dir(t.TempDir())
	err := List{
		{Name: "db", Project: shop, Off: new(false), Flags: []string{"--start", "spare"}},
		{Name: "db", Client: "codex", Flags: []string{"--start", "shared"}},
		{Name: "db", Off: new(true), Flags: []string{"--start", "lazy"}},
	}.Save(home)
	if err != nil {
		t.Fatal(err)
	}
	overrides, err := Load(home)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, client, dir string
		start             server.StartMode
		off               bool
	}{
		{"other", "codex", "shop", "", false},
		{"db", "cursor", "shopping", server.Lazy, true},
		{"db", "codex", "blog", server.Shared, true},
		{"db", "codex", "shop/docs", server.Spare, false},
		{"db", "", "fix", server.Spare, false},
	} {
		got := overrides.For(c.name, c.client, filepath.Join(root, c.dir))
		if got.Options.Start != c.start || got.Off != c.off {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
