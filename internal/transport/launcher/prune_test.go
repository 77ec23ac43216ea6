package launcher

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/state"
)

func TestOnlyWhatIsLongUnusedIsPruned(t *testing.T) {
	home := state.Dir(t.TempDir())
	files := []struct {
		path  string
		days  int
		stays bool
	}{
		{"fresh/copy-1/whole", 200, true},
		{"fresh/compiled/v24/new", 29, true},
		{"fresh/compiled/v24/old", 31, false},
		{"fresh/used", 89, true},
		{"unused/copy-1/whole", 91, false},
		{"unused/used", 91, false},
		{"held/copy-1/whole", 91, true},
		{"held/copy-2/whole", 91, false},
		{"held/used", 91, true},
	}
	for _, f := range files {
		path := home.Path(storeFolder, f.path)
		then := time.Now().AddDate(0, 0, -f.days)
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600),
			os.Chtimes(path, then, then), os.Chtimes(filepath.Dir(path), then, then))
		if err != nil {
			t.Fatal(err)
		}
	}
	unlock, err := state.TrySharedLock(home.Path(storeFolder, "held/copy-1/whole"))
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	pruneUnused(home)
	for _, f := range files {
		if stays := exists(home.Path(storeFolder, f.path)); stays != f.stays {
			t.Errorf("%s, %d days old, stays: %v", f.path, f.days, stays)
		}
	}
}
