package server

import (
	"strings"
	"testing"
)

func TestTail(t *testing.T) {
	for name, c := range map[string]struct{ printed, want string }{
		"the last lines":      {"1|2|3|4|5|6|7|8", "3|4|5|6|7|8"},
		"no blanks or frames": {"    ^||Error: no URL|    at main (a.js:1)|}|at noon", "Error: no URL|at noon"},
		"no repeats":          {"a|a|b|a", "a|b|a"},
		"the error stays":     {"panic: boom|1|2|3|4|5|6|7", "panic: boom|3|4|5|6|7"},
		"a later error wins":  {"Error: a|1|2|3|4|5|Error: b|6", "2|3|4|5|Error: b|6"},
	} {
		var tail Tail
		for line := range strings.SplitSeq(c.printed, "|") {
			tail.Add([]byte(line))
		}
		got := strings.Join(tail.Lines(), "|")
		if got != c.want {
			t.Errorf("%s: kept %q, want %q", name, got, c.want)
		}
	}
}
