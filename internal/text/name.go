package text

import "strings"

// Identifier replaces each character other than an ASCII letter, a digit or a hyphen with an
// underscore. What is left is safe in a tool's name and in a file's.
func Identifier(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
}
