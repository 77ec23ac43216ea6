package jsonrpc

import (
	"encoding/binary"
	"math/bits"
)

// Most relayed bytes lie in strings. A plain run, which has no quote, backslash or control
// character, is read eight bytes at a time. From an escape on, a state machine takes over for a
// stretch, since escapes come in crowds and it has no branch to mispredict.

// skipStringRest starts inside a string, outside any escape, and returns the index after its closing quote.
func skipStringRest(b []byte, i int) int {
	const stretch = 64
	for state := uint64(inside); i < len(b); {
		if state == inside {
			i = skipPlainWords(b, i)
			if at(b, i) == '"' {
				return i + 1
			}
		}
		ahead := b[i:min(i+stretch, len(b))]
		if next := steps(state, ahead); next < closed {
			state = next
			i += len(ahead)
			continue
		}
		// The string ends or breaks within this stretch. Going over it again finds the place.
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

// The states within a string. Each is the offset, in bits, at which a row of [transitions] holds the next state.
const (
	inside = stateBits * iota
	escaped
	hex4 // so many digits of a \u escape are to come
	hex3
	hex2
	hex1
	closed
	broken

	stateBits = 6
	stateMask = 1<<stateBits - 1
)

// transitions has a row for each byte, so that a step is one load and one shift.
var transitions = func() (rows [256]uint64) {
	for c := range rows {
		rows[c] = transitionsOn(byte(c))
	}
	return rows
}()

func transitionsOn(c byte) uint64 {
	var fromInside, fromEscaped uint64 = inside, broken
	switch c {
	case '"':
		fromInside = closed
		fromEscaped = inside
	case '\\':
		fromInside = escaped
		fromEscaped = inside
	case '/', 'b', 'f', 'n', 'r', 't':
		fromEscaped = inside
	case 'u':
		fromEscaped = hex4
	}
	if c < ' ' {
		fromInside = broken
	}
	var fromHex uint64 = broken<<hex4 | broken<<hex3 | broken<<hex2 | broken<<hex1
	if isDigit(c) || c|lowerCase >= 'a' && c|lowerCase <= 'f' {
		fromHex = hex3<<hex4 | hex2<<hex3 | hex1<<hex2 | inside<<hex1
	}
	return fromInside<<inside | fromEscaped<<escaped | fromHex | closed<<closed | broken<<broken
}

// steps returns the state after the bytes of b.
func steps(state uint64, b []byte) uint64 {
	rows := &transitions
	for ; len(b) >= 4; b = b[4:] {
		state = rows[b[0]] >> (state & stateMask)
		state = rows[b[1]] >> (state & stateMask)
		state = rows[b[2]] >> (state & stateMask)
		state = rows[b[3]] >> (state & stateMask)
	}
	for _, c := range b {
		state = rows[c] >> (state & stateMask)
	}
	return state & stateMask
}

var isPlain = func() (table [256]bool) {
	for c, row := range &transitions {
		table[c] = row&stateMask == inside
	}
	return table
}()

// skipPlainBytes moves to the end of a plain run a byte at a time. That is the faster way for the
// names of members: they repeat, so the processor predicts where each ends and runs ahead.
func skipPlainBytes(b []byte, i int) int {
	for uint(i) < uint(len(b)) && isPlain[b[i]] {
		i++
	}
	return i
}

// skipPlainWords moves to the end of a plain run, or to within eight bytes of the end of b.
func skipPlainWords(b []byte, i int) int {
	for words := 1; i+8 <= len(b); words++ {
		if found := specials(word(b[i:])) & topBits; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
		i += 8
		if words == 8 {
			i = skipPlainBlocks(b, i)
		}
	}
	return i
}

// skipPlainBlocks moves on for as long as the next 64 bytes are plain, as they are in base64.
func skipPlainBlocks(b []byte, i int) int {
	rest := b[i:]
	for ; len(rest) >= 64; rest = rest[64:] {
		found := specials(word(rest)) | specials(word(rest[8:])) | specials(word(rest[16:])) | specials(word(rest[24:])) |
			specials(word(rest[32:])) | specials(word(rest[40:])) | specials(word(rest[48:])) | specials(word(rest[56:]))
		if found&topBits != 0 {
			break
		}
	}
	return len(b) - len(rest)
}

func word(b []byte) uint64 { return binary.LittleEndian.Uint64(b) }

const (
	eachByte = 0x0101010101010101
	topBits  = 0x80 * eachByte
)

// specials sets the top bit of the first byte in w that ends a plain run, and perhaps of later ones.
// Flipping bit 1 moves the quote next to the control characters, so one subtraction finds both.
func specials(w uint64) uint64 {
	return (((w ^ 0x02*eachByte) - 0x21*eachByte) | ((w ^ '\\'*eachByte) - eachByte)) &^ w
}
