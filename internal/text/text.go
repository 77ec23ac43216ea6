// Package text words figures and foreign text the same way wherever preheat shows them.
package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
)

// escapes matches a terminal's escape sequences. It is compiled on first use, since a launch must not pay for it.
var escapes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])`)
})

// Unstyled drops terminal escapes, such as colours.
func Unstyled(s string) string {
	if !strings.Contains(s, "\x1b") {
		return s
	}
	return escapes().ReplaceAllString(s, "")
}

// Line makes text from a user or a server safe to show as one line: it drops terminal escapes,
// control characters and marks that reorder text, and turns line breaks and tabs into spaces.
func Line(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t' || r == '\u2028' || r == '\u2029':
			return ' '
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\ufeff':
			return -1
		}
		return r
	}, Unstyled(s))
}

// Clip shortens s to at most limit bytes and an ellipsis.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}

// Duration words d for a sentence: "3.2 ms", "400 ms", "1.1 s", "50 s", "5 min".
func Duration(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return tenths(Millis(d)) + " ms"
	case d < time.Second:
		return fmt.Sprintf("%.0f ms", Millis(d))
	case d < 2*time.Minute:
		return tenths(d.Seconds()) + " s"
	case d < 2*time.Hour:
		return tenths(d.Minutes()) + " min"
	}
	return tenths(d.Hours()) + " h"
}

// Millis returns d in milliseconds, to the microsecond, as JSON output gives it.
func Millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// Bytes words a size: "512 B", "3.4 KiB", "66 MiB".
func Bytes(n int64) string {
	size := float64(n)
	unit := "B"
	for _, next := range []string{"KiB", "MiB", "GiB"} {
		if size < 1024 {
			break
		}
		size /= 1024
		unit = next
	}
	return tenths(size) + " " + unit
}

// Count words a number of things: "1 tool", "14 tools".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

func tenths(f float64) string { return strings.TrimSuffix(strconv.FormatFloat(f, 'f', 1, 64), ".0") }
