package text

import (
	"slices"
	"testing"
)

func TestWrapBreaksAtSpacesAndKeepsLongWordsWhole(t *testing.T) {
	const sentence = "the tokens are in /home/ann/.preheat/logins/tickets.json from now on"
	for width, want := range map[int][]string{
		0:  {sentence},
		20: {"the tokens are in", "/home/ann/.preheat/logins/tickets.json", "from now on"},
		56: {"the tokens are in /home/ann/.preheat/logins/tickets.json", "from now on"},
		80: {sentence},
	} {
		got := Wrap(sentence, width)
		if !slices.Equal(got, want) {
			t.Errorf("at %d columns: got %q, want %q", width, got, want)
		}
	}
}
