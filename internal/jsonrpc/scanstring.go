package jsonrpc

import (
	"encoding/binary"
	"math/bits"
)

// Most relayed bytes lie in strings. Plain runs, such as names and base64, are read a word at
// a time. From an escape on, a state machine takes over for a stretch, since escapes come in
// crowds and it has no branch to mispredict.

func skipString(b []byte, i int) int {
	if i++; i+8 <= len(b) { // most names end within a word
		if end := i + bits.TrailingZeros64(specials(word(b[i:]))&tops)/8; at(b, end) == '"' {
			return end + 1
		}
	}
	return skipLongString(b, i)
}

func skipLongString(b []byte, i int) int {
	const stretch = 64
	for state := uint64(inside); i < len(b); {
		if state == inside {
			if i = skipPlain(b, i); at(b, i) == '"' {
				return i + 1
			}
		}
		ahead := b[i:min(i+stretch, len(b))]
		if next := steps(state, ahead); next < closed {
			state, i = next, i+len(ahead)
			continue
		}
		for ; state < closed; i++ {
			state = steps(state, b[i:i+1])
		}
		if state == closed {
			return i
		}
		break
	}
	return invalid
}

// A state is a position in a row of transitions, which holds the next state there.
const (
	inside = 6 * iota
	escaped
	hex4 // so many digits are to come
	hex3
	hex2
	hex1
	closed
	broken
)

var transitions = func() (rows [256]uint64) {
	for c := range rows {
		next := [8]uint64{inside, broken, broken, broken, broken, broken, closed, broken}
		switch c {
		case '"':
			next[0], next[1] = closed, inside
		case '\\':
			next[0], next[1] = escaped, inside
		case '/', 'b', 'f', 'n', 'r', 't':
			next[1] = inside
		case 'u':
			next[1] = hex4
		}
		if c < ' ' {
			next[0] = broken
		} else if c >= '0' && c <= '9' || c|0x20 >= 'a' && c|0x20 <= 'f' {
			next[2], next[3], next[4], next[5] = hex3, hex2, hex1, inside
		}
		for state, to := range next {
			rows[c] |= to << (6 * state)
		}
	}
	return rows
}()

func steps(state uint64, b []byte) uint64 {
	rows := &transitions
	for ; len(b) >= 4; b = b[4:] {
		state = rows[b[0]] >> (state & 63)
		state = rows[b[1]] >> (state & 63)
		state = rows[b[2]] >> (state & 63)
		state = rows[b[3]] >> (state & 63)
	}
	for _, c := range b {
		state = rows[c] >> (state & 63)
	}
	return state & 63
}

// skipPlain moves to the next quote, backslash or control character, or near the end of b.
func skipPlain(b []byte, i int) int {
	for words := 1; i+8 <= len(b); words++ {
		if found := specials(word(b[i:])) & tops; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
		if i += 8; words == 8 {
			i = stride(b, i)
		}
	}
	return i
}

func stride(b []byte, i int) int {
	rest := b[i:]
	for ; len(rest) >= 64; rest = rest[64:] {
		if (specials(word(rest))|specials(word(rest[8:]))|specials(word(rest[16:]))|specials(word(rest[24:]))|
			specials(word(rest[32:]))|specials(word(rest[40:]))|specials(word(rest[48:]))|specials(word(rest[56:])))&tops != 0 {
			break
		}
	}
	return len(b) - len(rest)
}

func word(b []byte) uint64 { return binary.LittleEndian.Uint64(b) }

const (
	each = 0x0101010101010101
	tops = 0x80 * each
)

// specials sets the top bit of the first byte in w that ends a plain run, and perhaps of later ones.
// Flipping bit 1 moves the quote next to the control characters, so one subtraction finds both.
func specials(w uint64) uint64 {
	return (((w ^ 0x02*each) - 0x21*each) | ((w ^ '\\'*each) - each)) &^ w
}
