package document

import (
	"bytes"
	"strings"
)

const space = " \t\r\n"

// at returns the byte at i, or 0 outside the text.
func (d *Document) at(i int) byte {
	if i < 0 || i >= len(d.text) {
		return 0
	}
	return d.text[i]
}

// skip returns the first offset from i on whose byte is not in set.
func (d *Document) skip(i int, set string) int {
	for strings.IndexByte(set, d.at(i)) >= 0 {
		i++
	}
	return i
}

// skipComments is like skip, and passes over comments too.
func (d *Document) skipComments(i int, set string) int {
	for {
		i = d.skip(i, set)
		end := commentEnd(d.text, i, d.Syntax)
		if end == i {
			return i
		}
		i = end
	}
}

// skipBack returns the offset at which the white space before i starts.
func skipBack(text []byte, i int) int { return len(bytes.TrimRight(text[:i], space)) }

// commentEnd returns the end of the comment that starts at i, or i if none does.
func commentEnd(text []byte, i int, syntax Syntax) int {
	rest := text[min(i, len(text)):]
	switch {
	case syntax == JSON && bytes.HasPrefix(rest, []byte("//")), syntax != JSON && bytes.HasPrefix(rest, []byte("#")):
		return lineEnd(text, i)
	case syntax == JSON && bytes.HasPrefix(rest, []byte("/*")):
		if inside, _, closed := bytes.Cut(rest[2:], []byte("*/")); closed {
			return i + len(inside) + len("/**/")
		}
	}
	return i
}

// quoteEnd returns the end of the double-quoted string that starts at i.
func quoteEnd(text []byte, i int) int {
	for i < len(text) {
		length := bytes.IndexByte(text[i+1:], '"')
		if length < 0 {
			break
		}
		inside := text[i+1 : i+1+length]
		backslashes := length - len(bytes.TrimRight(inside, `\`))
		i += 1 + length
		if backslashes%2 == 0 { // an odd number escapes the quote
			return i + 1
		}
	}
	return len(text)
}

func lineStart(text []byte, i int) int { return bytes.LastIndexAny(text[:i], "\r\n") + 1 }

func lineEnd(text []byte, i int) int {
	if length := bytes.IndexAny(text[i:], "\r\n"); length >= 0 {
		return i + length
	}
	return len(text)
}

// newline returns the line break that the file uses.
func (d *Document) newline() string {
	switch end := lineEnd(d.text, 0); {
	case d.at(end) != '\r':
		return "\n"
	case d.at(end+1) != '\n':
		return "\r"
	}
	return "\r\n"
}

// indent returns the white space before i, and whether nothing else stands before i on its line.
func (d *Document) indent(i int) (string, bool) {
	start := len(bytes.TrimRight(d.text[:i], " \t"))
	return string(d.text[start:i]), start == 0 || d.at(start-1) == '\n' || d.at(start-1) == '\r'
}
