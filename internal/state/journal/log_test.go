package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

func TestLogLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHome(t)
		j := open(h, "db", nil)
		j.Stderr([]byte("\x1b]0;title\x07listening\n"))
		j.Noise([]byte("banner \xff"))
		j.Eventf("ready in %s", "two\nlines")
		j.Close()
		stamp := fmt.Sprintf("%s [%d] ", time.Now().Format(logTime), os.Getpid())
		want := stamp + "stderr  listening\n" + stamp + "stdout  banner \ufffd\n" + stamp + "preheat ready in two lines\n"
		if got := next(t, OpenLog(h, "db")); got != want {
			t.Errorf("log:\n%s\nwant:\n%s", got, want)
		}
	})
}

func TestEveryNameHasItsOwnLog(t *testing.T) {
	h := newHome(t)
	names := []string{"..", "../../up", "@scope/pkg", "CON", "DB", "a b", "a_b", "db", strings.Repeat("long", 100), "検索", "設定"}
	for _, name := range names {
		j := open(h, name, nil)
		j.Eventf("<%s>", name)
		j.Close()
	}
	for _, name := range names {
		if got := next(t, OpenLog(h, name)); strings.Count(got, "\n") != 1 || !strings.HasSuffix(got, "<"+name+">\n") {
			t.Errorf("log of %q = %q", name, got)
		}
	}
	if got := Logged(h); !slices.Equal(got, names) {
		t.Errorf("Logged = %q", got)
	}
}

func TestSharedLogRotatesUnderAFollower(t *testing.T) {
	h := newHome(t)
	log := OpenLog(h, "db")
	padding := strings.Repeat("x", 4*maxLine)
	const writers, rounds = 4, 25 // 12.5 MiB in all
	var followed []string
	for round := range rounds {
		var wg sync.WaitGroup
		for writer := range writers {
			wg.Go(func() {
				header := func() string { return fmt.Sprintln(logHeader, round, writer) }
				err := rotatingFile{logName("db"), maxLogSize, header}.append(h, fmt.Appendln(nil, round, padding))
				if err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		followed = slices.AppendSeq(followed, strings.Lines(next(t, log)))
	}
	for i, line := range followed {
		if line != fmt.Sprintln(i/writers, padding) {
			t.Fatalf("line %d is %.20q", i, line)
		}
	}
	files := h.OwnFiles(logsFolder)
	if len(followed) != writers*rounds || len(files) != 2 || max(files[0].Size(), files[1].Size()) > maxLogSize {
		t.Errorf("followed %d lines; %d files, the first of %d bytes", len(followed), len(files), files[0].Size())
	}
	if all := next(t, OpenLog(h, "db")); len(all) <= maxLogSize || !strings.HasSuffix(all, followed[len(followed)-1]) {
		t.Errorf("a new reader gets %d bytes, not both files in order", len(all))
	}
}

func TestStateFolderIsPrunedUnasked(t *testing.T) {
	const day = 24 * time.Hour
	h := newHome(t)
	id := func(n int) string { return server.Digest(fmt.Sprint(n)) }
	files := []struct {
		path  string
		age   time.Duration
		stays bool
	}{
		{"logs/" + logName("old"), 15 * day, false},
		{"logs/" + logName("old") + olderSuffix, 15 * day, false},
		{"logs/" + logName("recent"), 13 * day, true},
		{"logs/the-users-own.log", 400 * day, true},
		{"history/" + id(1) + ".json", 91 * day, false},
		{"history/" + id(2) + ".json", 89 * day, true},
		{"catalog/" + id(1), 91 * day, false},
		{"catalog/" + id(2), 89 * day, true},
		{"catalog/." + id(3) + ".123.tmp", 2 * time.Hour, false},
		{"catalog/." + id(4) + ".123.tmp", 0, true},
		{"status/0123456789abcdef.json", time.Hour, false},
		{"status/0123456789abcdef.lock", time.Hour, false},
	}
	for _, file := range files {
		then := time.Now().Add(-file.age)
		if h.Write(filepath.Dir(file.path), filepath.Base(file.path), nil) != nil || os.Chtimes(h.Path(file.path), then, then) != nil {
			t.Fatal("cannot make", file.path)
		}
	}
	if err := os.Chmod(h.Path(), 0o755); err != nil {
		t.Fatal(err)
	}
	open(h, "db", nil).Close()
	for _, file := range files {
		if _, err := os.Stat(h.Path(file.path)); (err == nil) != file.stays {
			t.Errorf("%s: stays = %v", file.path, err == nil)
		}
	}
	if info, _ := os.Stat(h.Path()); runtime.GOOS != "windows" && info.Mode().Perm() != 0o700 {
		t.Errorf("the home has mode %v", info.Mode())
	}
}
