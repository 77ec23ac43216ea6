package install

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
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
	_, err = os.Readlink("link.json")
	if err != nil || info.Mode() != 0o664 || content(t, "dotfiles/mcp.json") == oneServer || exists(leftover) {
		t.Errorf("link: %v, mode %v, leftover %v, content %s", err, info.Mode(), exists(leftover), content(t, "link.json"))
	}
	backups, _ := filepath.Glob(s.Home.Path("backups", "*"))
	info, err = os.Stat(backups[0])
	if err != nil || info.Mode() != 0o600 {
		t.Errorf("the backup: %v, %v", info, err)
	}
	expect(t, backups[0], oneServer)

	for range backupsKept {
		uninstall(t, s, "dotfiles/mcp.json")
		expect(t, "link.json", oneServer)
		install(t, s, "link.json")
	}
	testkit.Equal(t, "backups", len(backupsOf(s.Home, filepath.Join(s.system, "link.json"))), backupsKept)
}

func TestTheNewestBackupOutlastsThoseFromAClockThatWasAhead(t *testing.T) {
	s := scratch(t)
	for i := range backupsKept {
		put(t, s.Home.Path(BackupFolder, fmt.Sprint(backupPrefix("a.json"), "2999010100000000", i, backupSuffix)), "old")
	}
	check(t, backUp(s.Home, "a.json", []byte("precious")))
	check(t, backUp(s.Home, "a.json", []byte("next")))
	backups := backupsOf(s.Home, "a.json")
	testkit.Equal(t, "backups", len(backups), backupsKept)
	expect(t, backups[backupsKept-2], "precious")
}

func TestWhatCannotBeWrittenIsRefusedUpFront(t *testing.T) {
	s := scratch(t)
	check(t, os.Chmod(put(t, "a.json", oneServer), 0o400))
	r := planInstall(t, s, "a.json").Rewrites[0]
	if r.Err == nil || !strings.Contains(r.Err.Error(), "read-only") || r.Changes != nil {
		t.Errorf("a read-only file: %v, %v", r.Changes, r.Err)
	}

	put(t, string(s.Home), "a file, so no backup can be made")
	r = planInstall(t, s, put(t, "b.json", oneServer)).Rewrites[0]
	if r.Write(s.Home) == nil {
		t.Error("written without a backup")
	}
	expect(t, "b.json", oneServer)

	check(t, os.Mkdir(".claude", 0o700))
	linked := os.Symlink("gone.json", settings) == nil
	if linked && !planInstall(t, s, put(t, ".claude.json", oneServer)).Failed() {
		t.Error("a dangling link would be replaced")
	}
}

func TestAClientThatRewritesItsFileMeanwhileLosesNothing(t *testing.T) {
	s := scratch(t)
	plan := planInstall(t, s, put(t, "a.json", oneServer))
	put(t, "a.json", `{"starts": 2, "mcpServers": {"a": {"command": "x"}}}`)
	carryOut(t, s, plan)
	expect(t, "a.json", `{"starts": 2, "mcpServers": {"a": {"command": "SHIM", "args": ["run", "--name", "a", `+chosenFlags+`, "--", "x"]}}}`)

	r := planInstall(t, s, put(t, "a.json", oneServer)).Rewrites[0]
	const other = `{"mcpServers": {"a": {"command": "nobody agreed to this"}}}`
	put(t, "a.json", other)
	err := r.Write(s.Home)
	if !errors.Is(err, errRewritten) {
		t.Errorf("got %v", err)
	}
	err = r.replace()
	if !errors.Is(err, errRewritten) {
		t.Errorf("for a save after the last check: %v", err)
	}
	expect(t, "a.json", other)
}

func TestASaveDuringThePuttingBackOfAnotherWins(t *testing.T) {
	scratch(t)
	err := exchange(put(t, "target", "the first save"), put(t, "sibling", "the second save"))
	if err != nil {
		t.Skip(err)
	}
	r := &Rewrite{before: []byte("planned from"), after: []byte("overwritten by the second save")}
	err = r.checkDisplaced("sibling", "target")
	if !errors.Is(err, errRewritten) {
		t.Errorf("got %v", err)
	}
	expect(t, "target", "the second save")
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
	r := s.Uninstall(open(t, "a.json")).Rewrites[0]

	// The longest name leaves no room for that of the sibling file.
	target, _ := filepath.Abs(strings.Repeat("a", 255))
	check(t, loadRecord(s.Home, r.Path).save(s.Home, target))
	if errors.Join(os.Rename("a.json", target), os.Symlink(target, "a.json")) != nil {
		t.Skip("needs long names and symbolic links")
	}
	err := r.Write(s.Home)
	if err == nil || !loadRecord(s.Home, target).Entries["a"].NoArgs {
		t.Errorf("after %v the record is %v", err, loadRecord(s.Home, target))
	}
}
