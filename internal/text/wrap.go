package text

import (
	"strings"
	"unicode/utf8"
)

// narrowest is the least width that text is wrapped to. Anything narrower reads better in one line.
const narrowest = 19

// Wrap breaks s at its spaces into lines of at most width characters. A longer word stays whole,
// so that a path can be copied. With a width that is too small to be of use, such as zero, s stays one line.
func Wrap(s string, width int) []string {
	if width < narrowest {
		return []string{s}
	}
	words := strings.Split(s, " ")
	var lines []string
	line := words[0]
	for _, word := range words[1:] {
		if utf8.RuneCountInString(line)+1+utf8.RuneCountInString(word) > width {
			lines = append(lines, line)
			line = word
		} else {
			line += " " + word
		}
	}
	return append(lines, line)
}
