package launcher

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAPackageIsFoundAnywhereInALongList(t *testing.T) {
	p := project{root: t.TempDir()}
	for entry, want := range map[string]bool{
		`"node_modules/other/node_modules/@s/p": {}`:   true,
		`"node_modules/alias": {"name": "@s/p"}`:       true,
		`"node_modules/@s/p": {}`:                      false,
		`"node_modules/other/node_modules/@s/p-2": {}`: false,
	} {
		for _, offset := range []int{0, 31<<10 - 25, 32<<10 - 25, 1 << 20} {
			list := strings.Repeat(" ", offset) + entry
			err := errors.Join(os.MkdirAll(filepath.Dir(lockfile(p.root)), 0o700), os.WriteFile(lockfile(p.root), []byte(list), 0o600))
			if got := p.holdsElsewhere("@s/p"); err != nil || got != want {
				t.Errorf("%s after %d bytes: %v, %v", entry, offset, got, err)
			}
		}
	}
}
