package text_test

import (
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/text"
)

func TestWording(t *testing.T) {
	for _, c := range [][2]string{
		{text.Line("\x1b[31mred\x1b[0m\x1b]0;title\x07\r\nnext\u202e\u009b"), "red next"},
		{text.Clip("naïve", 3), "na…"},
		{text.Duration(3240 * time.Microsecond), "3.2 ms"},
		{text.Duration(400 * time.Millisecond), "400 ms"},
		{text.Duration(1056 * time.Millisecond), "1.1 s"},
		{text.Duration(5 * time.Minute), "5 min"},
		{text.Bytes(66 << 20), "66 MiB"},
		{text.Count(1, "tool") + ", " + text.Count(0, "tool"), "1 tool, 0 tools"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
