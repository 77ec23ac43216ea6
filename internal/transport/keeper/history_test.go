package keeper

import (
	"strings"
	"testing"
)

func TestWhoseTurnIsNext(t *testing.T) {
	// A letter is a session's folder. Below it stands whether the spare fitted.
	for sessions, want := range map[string]string{
		"aaaa":         "-+++",
		"abababab":     "---+++++",
		"abcabcabc":    "----+++++",
		"aaabbbaaabbb": "-++-++-++-++",
		"aabaabaa":     "-+--+-++",
		"ababaaaa":     "---++-++",
	} {
		var past sessionHistory
		var got strings.Builder
		for _, folder := range []byte(sessions) {
			session := launchSpec{Dir: []byte{folder}}
			mark := "-"
			if len(past) > 0 && past.next().isLike(session) {
				mark = "+"
			}
			got.WriteString(mark)
			past = past.with(session)
		}
		if got.String() != want {
			t.Errorf("%s: got %s, want %s", sessions, &got, want)
		}
	}
}

func TestNextTurnHasItsNewestEnvironment(t *testing.T) {
	var past sessionHistory
	for _, session := range strings.Fields(strings.Repeat("c0 ", maxHistory) + "a1 b1 b2 a1") {
		past = past.with(launchSpec{Dir: []byte(session[:1]), Env: [][]byte{[]byte(session)}})
	}
	if got := string(past.next().Env[0]); got != "b2" || len(past) != maxHistory {
		t.Errorf("got %s, of %d turns", got, len(past))
	}
}
