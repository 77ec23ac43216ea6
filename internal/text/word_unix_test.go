//go:build unix

package text

import (
	"os/exec"
	"testing"
)

func TestAShellReadsWordsBack(t *testing.T) {
	for _, s := range []string{"", "a/b.json", "two words", "it's", "$HOME *", "~", `a\b"`, "a\nb"} {
		line := Word(s) + " " + ShellLine(s, s)
		got, err := exec.Command("sh", "-c", "printf '[%s]' "+line).Output()
		if err != nil || string(got) != "["+s+"]["+s+"]["+s+"]" {
			t.Errorf("sh read %s as %s, %v", line, got, err)
		}
	}
}
