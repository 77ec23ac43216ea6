//go:build unix

package text

import (
	"os/exec"
	"testing"
)

func TestAShellReadsAWordBack(t *testing.T) {
	for _, s := range []string{"", "a/b.json", "two words", "it's", "$HOME *", "~", `a\b"`} {
		if got, err := exec.Command("sh", "-c", "printf '[%s]' "+Word(s)).Output(); err != nil || string(got) != "["+s+"]" {
			t.Errorf("sh read %s as %s, %v", Word(s), got, err)
		}
	}
}
