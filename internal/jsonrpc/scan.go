package jsonrpc

import "math/bits"

// The scanner checks JSON syntax and finds where values end, without decoding or allocating.
// Each function takes the index of a token's first byte and returns the index after it, or invalid.
// It is here because every relayed byte passes through it, and jsontext takes five times
// as long over a long string.
// Like the peers' own parsers, it lets duplicate names through. [Parse] sees to UTF-8.

// invalid may be passed on as an index: no token starts there, so the result is invalid too.
const invalid = -1

// at returns the byte at i, or 0 past either end, which no rule of the grammar accepts.
func at(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\t' || c == '\r' || c == '\n') }

func isDigit(c byte) bool { return c-'0' <= 9 }

// closerOf returns the bracket that matches '{' or '['.
func closerOf(opener byte) byte { return opener + ('}' - '{') }

func skipSpace(b []byte, i int) int {
	for uint(i) < uint(len(b)) && isSpace(b[i]) {
		i++
	}
	return i
}

// skipValue keeps its own stack, so that depth is bounded by the message's size alone.
//
// Each round of its loop reads one item of a container. Dense JSON has a token every few bytes, and
// a call for each would double the time, so the usual form of each token is read in place.
func skipValue(b []byte, i int) int {
	var closer byte              // of the innermost open container; 0 outside any
	outer := make([]byte, 0, 32) // the closers of the containers around that one
	for {
		if closer == '}' {
			end := skipPlainBytes(b, i+1)
			if at(b, i) == '"' && end+2 <= len(b) && string(b[end:end+2]) == `":` {
				i = end + 2
			} else {
				_, i = skipName(b, skipSpace(b, i))
			}
		}

	value:
		switch c := at(b, i); {
		case c == '"':
			i++
			if i+8 <= len(b) {
				i += bits.TrailingZeros64(specials(word(b[i:i+8]))&topBits) / 8
			}
			if at(b, i) == '"' {
				i++
			} else {
				i = skipStringRest(b, i)
			}
		case isDigit(c) && c != '0':
			i = skipDigits(b, i)
			if at(b, i) == '.' {
				i = skipDigits(b, i+1)
			}
			if at(b, i)|lowerCase == 'e' {
				i = skipExponent(b, i)
			}
		case c == '{' || c == '[':
			i = skipSpace(b, i+1)
			if at(b, i) != closerOf(c) {
				outer = append(outer, closer)
				closer = closerOf(c)
				continue
			}
			i++
		case c == 't' && i+4 <= len(b) && string(b[i:i+4]) == "true",
			c == 'n' && i+4 <= len(b) && string(b[i:i+4]) == "null":
			i += 4
		case c == 'f' && i+5 <= len(b) && string(b[i:i+5]) == "false":
			i += 5
		case isSpace(c):
			i++
			goto value
		default:
			i = skipNumber(b, i)
		}

		// The value may be the last of any number of containers. A comma leads to the next item.
		for {
			if closer == 0 {
				return i
			}
			c := at(b, i)
			i++
			if c == ',' {
				break
			}
			if c == closer {
				closer = outer[len(outer)-1]
				outer = outer[:len(outer)-1]
			} else if !isSpace(c) {
				return invalid
			}
		}
		if at(b, i) == ' ' { // as Python writes it
			i++
		}
	}
}

// skipName returns where a member's name ends and where its value starts.
func skipName(b []byte, i int) (nameEnd, valueStart int) {
	if at(b, i) != '"' {
		return invalid, invalid
	}
	nameEnd = skipStringRest(b, i+1)
	colon := skipSpace(b, nameEnd)
	if at(b, colon) != ':' {
		return invalid, invalid
	}
	return nameEnd, skipSpace(b, colon+1)
}

// lowerCase is the bit that makes an ASCII letter a small one.
const lowerCase = 0x20

func skipNumber(b []byte, i int) int {
	if at(b, i) == '-' {
		i++
	}
	if at(b, i) == '0' {
		i++
	} else {
		i = skipDigits(b, i)
	}
	if at(b, i) == '.' {
		i = skipDigits(b, i+1)
	}
	if at(b, i)|lowerCase == 'e' {
		i = skipExponent(b, i)
	}
	return i
}

func skipExponent(b []byte, i int) int {
	i++
	if at(b, i) == '+' || at(b, i) == '-' {
		i++
	}
	return skipDigits(b, i)
}

func skipDigits(b []byte, i int) int {
	start := i
	for uint(i) < uint(len(b)) && isDigit(b[i]) {
		i++
	}
	if i == start {
		return invalid
	}
	return i
}

// A span is a stretch of a buffer.
type span struct{ start, end int }

func (s span) of(b []byte) Value { return b[s.start:s.end:s.end] }

// walk visits the items of the object or array that opens at i, until visit returns false.
// It returns the index after the container. An array's items have no name.
func walk(b []byte, i int, visit func(name, value span) bool) int {
	closer := closerOf(at(b, i))
	if closer != '}' && closer != ']' {
		return invalid
	}
	i = skipSpace(b, i+1)
	if at(b, i) == closer {
		return i + 1
	}
	for {
		name := span{i, i}
		if closer == '}' {
			name.end, i = skipName(b, i)
		}
		end := skipValue(b, i)
		if end == invalid || !visit(name, span{i, end}) {
			return invalid
		}
		i = skipSpace(b, end)
		switch at(b, i) {
		case closer:
			return i + 1
		case ',':
			i = skipSpace(b, i+1)
		default:
			return invalid
		}
	}
}
