package session

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	sectionGap = "\n\n"
	// shortestExcerpt is the least of a server's instructions that is worth giving when the whole does not fit.
	shortestExcerpt = 200
)

// A section is one server's instructions.
type section struct{ server, heading, text string }

// mergeInstructions joins the servers' instructions in at most limit characters, or in any number
// if limit is 0. It also returns each server's text as it stands in the result.
func mergeInstructions(sections []section, limit int) (merged string, given []string) {
	merged = joinSections(sections)
	// A lone server's bare text is left for the client to cut, as it would be without the gateway.
	isBare := len(sections) == 1 && sections[0].heading == ""
	if limit > 0 && characters(merged) > limit && !isBare {
		var shortened []string
		sections, shortened = fitSections(sections, limit)
		merged = strings.TrimPrefix(joinSections(sections)+shortenedNote(shortened), sectionGap)
	}
	for _, s := range sections {
		given = append(given, s.text)
	}
	return merged, given
}

func joinSections(sections []section) string {
	var parts []string
	for _, s := range sections {
		if s.text != "" {
			parts = append(parts, s.heading+s.text)
		}
	}
	return strings.Join(parts, sectionGap)
}

// fitSections keeps as many sections whole as it can, since the first call to each other server is
// refused to deliver the rest. The others share the room that is left, and their names are returned.
func fitSections(sections []section, limit int) (fitted []section, shortened []string) {
	fitted = slices.Clone(sections)
	var (
		queue []*section
		names []string
	)
	for i, s := range fitted {
		if s.text != "" {
			queue = append(queue, &fitted[i])
			names = append(names, s.server)
		}
	}
	slices.SortStableFunc(queue, func(a, b *section) int { return cmp.Compare(a.size(), b.size()) })
	room := limit - len(shortenedNote(names))
	for len(queue) > 0 && queue[0].size() <= room {
		room -= queue[0].size()
		queue = queue[1:]
	}
	for _, s := range queue {
		share := room/len(queue) - len(s.heading+sectionGap+"…")
		if share >= shortestExcerpt {
			s.text = text.Clip(s.text, share)
		} else {
			s.text = ""
		}
		shortened = append(shortened, s.server)
	}
	return fitted, shortened
}

func (s *section) size() int { return characters(s.heading + s.text + sectionGap) }

func shortenedNote(servers []string) string {
	return sectionGap + "## Not shown in full\nThe instructions of " + text.Clip(strings.Join(servers, ", "), 300) +
		" did not fit here. Each server's whole text comes with the answer to your first call to it."
}

// characters counts as JavaScript does, since the clients that have a limit are written in it.
func characters(s string) int {
	count := 0
	for _, r := range s {
		count += utf16.RuneLen(r)
	}
	return count
}
