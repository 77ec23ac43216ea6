package text

import (
	"runtime"
	"strings"
	"unicode"
)

// Word makes s one word for the user's shell, so that a suggested command can be pasted.
func Word(s string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@", r)
	}
	switch {
	case s != "" && !strings.ContainsFunc(s, special):
		return s
	case runtime.GOOS == "windows":
		return "'" + strings.ReplaceAll(s, "'", "''") + "'" // PowerShell
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
