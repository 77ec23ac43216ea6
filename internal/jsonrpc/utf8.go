package jsonrpc

import (
	"unicode/utf8"

	vector "github.com/segmentio/asm/utf8"
)

// MendUTF8 returns b if it is valid UTF-8, and otherwise a copy with U+FFFD in place of each bad byte.
// JSON stays JSON, since it can have such bytes only in strings.
func MendUTF8(b []byte) []byte {
	// Every relayed byte is checked, and the standard library takes ten times as long over text that is not ASCII.
	if vector.Valid(b) {
		return b
	}
	mended := make([]byte, 0, len(b)+len(b)/8)
	for len(b) > 0 {
		r, size := utf8.DecodeRune(b)
		mended = utf8.AppendRune(mended, r)
		b = b[size:]
	}
	return mended
}
