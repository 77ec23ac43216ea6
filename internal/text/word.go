package text

import (
	"runtime"
	"strings"
	"unicode"
)

// Word makes s one word for the user's shell, so that a suggested command can be pasted.
func Word(s string) string {
	if runtime.GOOS == "windows" && !isPlain(s) {
		return "'" + strings.ReplaceAll(s, "'", "''") + "'" // PowerShell
	}
	return ShellLine(s)
}

// ShellLine writes words so that a POSIX shell reads them back as they are.
func ShellLine(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !isPlain(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// isPlain reports whether no shell gives any part of word a meaning.
func isPlain(word string) bool {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@", r)
	}
	return word != "" && !strings.ContainsFunc(word, special)
}
