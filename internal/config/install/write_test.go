package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestModeAndLinkAreKeptAndABackupIsMade(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs modes and symbolic links")
	}
	s := scratch(t)
	check(t, os.Chmod(put(t, "dotfiles/mcp.json", oneServer), 0o664))
	check(t, os.Symlink("dotfiles/mcp.json", "link.json"))
	leftover := put(t, "dotfiles/.mcp.json.123.tmp", "of a killed run")
	install(t, s, "link.json")

	info, err := os.Lstat("dotfiles/mcp.json")
	check(t, err)
	if _, err := os.Readlink("link.json"); err != nil || info.Mode() != 0o664 || content(t, "dotfiles/mcp.json") == oneServer || exists(leftover) {
		t.Errorf("link: %v, mode %v, leftover %v, content %s", err, info.Mode(), exists(leftover), content(t, "link.json"))
	}
	backups, _ := filepath.Glob(s.Home.Path("backups", "*"))
	if info, err = os.Stat(backups[0]); err != nil || info.Mode() != 0o600 {
		t.Errorf("the backup: %v, %v", info, err)
	}
	expect(t, backups[0], oneServer)

	for range backupsKept {
		uninstall(t, s, "dotfiles/mcp.json")
		expect(t, "link.json", oneServer)
		install(t, s, "link.json")
	}
	if backups, _ = filepath.Glob(s.Home.Path("backups", "link*")); len(backups) > backupsKept {
		t.Errorf("%d backups are kept", len(backups))
	}
}

func TestWhatCannotBeWrittenIsRefusedUpFront(t *testing.T) {
	s := scratch(t)
	check(t, os.Chmod(put(t, "a.json", oneServer), 0o400))
	if r := s.Install(open(t, "a.json"))[0]; r.Err == nil || !strings.Contains(r.Err.Error(), "read-only") || r.Changes != nil {
		t.Errorf("a read-only file: %v, %v", r.Changes, r.Err)
	}

	put(t, string(s.Home), "a file, so no backup can be made")
	if err := s.Install(open(t, put(t, "b.json", oneServer)))[0].Write(s.Home); err == nil {
		t.Error("written without a backup")
	}
	expect(t, "b.json", oneServer)

	if check(t, os.Mkdir(".claude", 0o700)); os.Symlink("gone.json", settings) == nil {
		if r := s.Install(open(t, put(t, ".claude.json", oneServer)))[1]; r.Err == nil {
			t.Error("a dangling link would be replaced")
		}
	}
}

func TestAClientThatRewritesItsFileMeanwhileLosesNothing(t *testing.T) {
	s := scratch(t)
	plan := s.Install(open(t, put(t, "a.json", oneServer)))
	put(t, "a.json", `{"starts": 2, "mcpServers": {"a": {"command": "x"}}}`)
	carryOut(t, s, plan)
	expect(t, "a.json", `{"starts": 2, "mcpServers": {"a": {"command": "/bin/preheat", "args": ["run", "--name", "a", "--", "x"]}}}`)

	plan = s.Install(open(t, put(t, "a.json", oneServer)))
	const other = `{"mcpServers": {"a": {"command": "nobody agreed to this"}}}`
	put(t, "a.json", other)
	if err := plan[0].Write(s.Home); !errors.Is(err, errRewritten) {
		t.Errorf("got %v", err)
	}
	if err := plan[0].replace(); !errors.Is(err, errRewritten) {
		t.Errorf("just before the rename: %v", err)
	}
	expect(t, "a.json", other)
}

func BenchmarkInstallIn20MB(b *testing.B) {
	s := scratch(b)
	var history strings.Builder
	for i := 0; history.Len() < 20<<20; i++ {
		fmt.Fprintf(&history, "\n    \"/src/%d\": {\"mcpServers\": {}, \"history\": [%s{}]},", i, strings.Repeat(`{"display": "fix the \"build\"", "cost": 0.25, "pasted": {}}, `, 200))
	}
	text := `{"projects": {` + history.String() + `"/": {}}, ` + oneServer[1:]
	for b.Loop() {
		b.StopTimer()
		put(b, ".claude.json", text)
		b.StartTimer()
		install(b, s, ".claude.json")
	}
}

func TestAnUninstallThatFailsForgetsNothing(t *testing.T) {
	s := scratch(t)
	install(t, s, put(t, "a.json", `{"mcpServers": {"a": {"command": "x"}, "b": {"command": "y"}}}`))
	put(t, "a.json", `{"mcpServers": {"a": {"command": "preheat", "args": ["run", "--", "x"]}}}`) // b stays in the record
	r := s.Uninstall(open(t, "a.json"), false)[0]

	// The longest name leaves no room for that of the sibling file.
	target, _ := filepath.Abs(strings.Repeat("a", 255))
	check(t, loadRecord(s.Home, r.Path).save(s.Home, target))
	if errors.Join(os.Rename("a.json", target), os.Symlink(target, "a.json")) != nil {
		t.Skip("needs long names and symbolic links")
	}
	if err := r.Write(s.Home); err == nil || !loadRecord(s.Home, target).Entries["a"].NoArgs {
		t.Errorf("after %v the record is %v", err, loadRecord(s.Home, target))
	}
}
