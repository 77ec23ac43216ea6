package jsonrpc

// The scanner checks JSON syntax and finds where values end, without decoding or allocating.
// Each function takes the index of a token's first byte and returns the index after it, or invalid.
// It is here because every relayed byte passes through it, and jsontext takes five times
// as long over a long string.
// Like the peers' own parsers, it lets duplicate names and invalid UTF-8 through.

const invalid = -1

func skipSpace(b []byte, i int) int {
	for i < len(b) && b[i] <= ' ' && (b[i] == ' ' || b[i] == '\t' || b[i] == '\r' || b[i] == '\n') {
		i++
	}
	return i
}

// at returns the byte at i, or 0 past either end, which no rule of the grammar accepts.
func at(b []byte, i int) byte {
	if uint(i) < uint(len(b)) {
		return b[i]
	}
	return 0
}

// skipValue keeps its own stack, so that depth is bounded by the message's size alone.
func skipValue(b []byte, i int) int {
	closers := make([]byte, 0, 32)
	var closer byte // of the innermost open container; 0 outside any
	for {
		switch c := at(b, i); c {
		case '"':
			i = skipString(b, i)
		case '{', '[':
			if i = skipSpace(b, i+1); at(b, i) == c+2 { // '}' or ']'
				i++
				break
			}
			if closers, closer = append(closers, closer), c+2; c == '{' {
				_, i = skipName(b, i)
			}
			continue
		default:
			i = skipLiteral(b, i)
		}
		for {
			if closer == 0 || i == invalid {
				return i
			}
			if i = skipSpace(b, i); at(b, i) == ',' {
				break
			}
			if at(b, i) != closer {
				return invalid
			}
			closers, closer, i = closers[:len(closers)-1], closers[len(closers)-1], i+1
		}
		if i = skipSpace(b, i+1); closer == '}' {
			_, i = skipName(b, i)
		}
	}
}

// skipName returns where a member's name ends and where its value starts.
func skipName(b []byte, i int) (nameEnd, valueStart int) {
	if at(b, i) != '"' {
		return invalid, invalid
	}
	if nameEnd = skipString(b, i); nameEnd == invalid {
		return invalid, invalid
	}
	if i = skipSpace(b, nameEnd); at(b, i) != ':' {
		return invalid, invalid
	}
	return nameEnd, skipSpace(b, i+1)
}

func skipLiteral(b []byte, i int) int {
	switch c := at(b, i); {
	case c == 't' && i+4 <= len(b) && string(b[i:i+4]) == "true", c == 'n' && i+4 <= len(b) && string(b[i:i+4]) == "null":
		return i + 4
	case c == 'f' && i+5 <= len(b) && string(b[i:i+5]) == "false":
		return i + 5
	}
	return skipNumber(b, i)
}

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
	if at(b, i)|0x20 == 'e' {
		if i++; at(b, i) == '+' || at(b, i) == '-' {
			i++
		}
		i = skipDigits(b, i)
	}
	return i
}

func skipDigits(b []byte, i int) int {
	start := i
	for at(b, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return invalid
	}
	return i
}

// span is a stretch of a buffer.
type span struct{ start, end int }

func (s span) of(b []byte) Value { return b[s.start:s.end:s.end] }

// walk visits the items of the object or array that opens at i, until visit returns false.
// It returns the index after the container. An array's items have no name.
func walk(b []byte, i int, visit func(name, value span) bool) int {
	closer := at(b, i) + 2
	if closer != '}' && closer != ']' {
		return invalid
	}
	if i = skipSpace(b, i+1); at(b, i) == closer {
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
		switch i = skipSpace(b, end); at(b, i) {
		case closer:
			return i + 1
		case ',':
			i = skipSpace(b, i+1)
		default:
			return invalid
		}
	}
}
