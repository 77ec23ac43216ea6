package secret

import (
	"cmp"
	"slices"
	"strings"
)

// A span is where a secret lies in a text.
type span struct{ start, end int }

// Mask hides what looks like a secret in text that belongs to no known server, such as a line of
// a config file: a URL's credentials, and the value after a name that suggests one.
func Mask(text string) string { return cover(text, append(credentials(text), namedValues(text)...)) }

// cover replaces the spans, which may overlap, by [Mark].
func cover(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	var covered strings.Builder
	done := 0
	for _, s := range sorted(spans) {
		if s.start >= done {
			covered.WriteString(text[done:s.start])
			covered.WriteString(Mark)
		}
		done = max(done, s.end)
	}
	covered.WriteString(text[done:])
	return covered.String()
}

func sorted(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return spans
}

// credentials finds the user:password of every URL in text. A user alone counts if it is long
// enough to be a token.
func credentials(text string) []span {
	var found []span
	for start := 0; ; {
		next := strings.Index(text[start:], "://")
		if next < 0 {
			return found
		}
		start += next + len("://")
		authority := text[start:until(text, start, "/\"<> \t\r\n")]
		end := strings.LastIndexByte(authority, '@')
		if end < 0 {
			continue
		}
		user, password, _ := strings.Cut(authority[:end], ":")
		// An @ after host? or host:port? belongs to the query, but a password may hold a bare ?.
		port, _, asks := strings.Cut(password, "?")
		inQuery := strings.Contains(user, "?") || asks && port != "" && skip(port, 0, "0123456789") == len(port)
		if !inQuery && (password != "" || len(user) >= 2*minLength) {
			found = append(found, span{start, start + end})
		}
	}
}

// namedValues finds the values in `NAME=value`, `"name": "value"`, `Name: Bearer value` and
// `--name value`, where the name suggests a secret. That covers queries, connection strings,
// JSON in an argument, and a script for `sh -c`.
func namedValues(text string) []span {
	var found []span
	for i := 0; i < len(text); i++ {
		start := i
		for i < len(text) && isNameByte(text[i]) {
			i++
		}
		name := text[start:i]
		inPath := start > 0 && text[start-1] == '/'
		if name == "" || inPath || !IsName(name) && name != "Pwd" {
			continue
		}
		if value := valueAfter(text, i, name[0] == '-'); counts(text[value.start:value.end]) {
			found = append(found, value)
			i = value.end - 1
		}
	}
	return found
}

// valueAfter returns the value for the name that ends at i, or an empty span.
func valueAfter(text string, i int, isFlag bool) span {
	next := skip(text, skip(text, i, `\"'`), " \t")
	switch {
	case next < len(text) && (text[next] == '=' || text[next] == ':'):
		next = skip(text, next+1, " \t")
	case isFlag && next > i:
		if next = skip(text, next, ", \t\r\n"); strings.HasPrefix(text[skip(text, next, `\"'`):], "--") {
			return span{}
		}
	default:
		return span{}
	}
	start := skip(text, next, `\`)
	if start == len(text) || text[start] != '"' && text[start] != '\'' {
		start = next + schemeLength(text[next:])
		return span{start, until(text, start, "\"'&; \t\r\n")}
	}
	quote := text[next : start+1] // with its backslashes, where JSON is nested in JSON
	start += 1 + schemeLength(text[start+1:])
	end := start
	for end < len(text) && text[end] != '\n' && !strings.HasPrefix(text[end:], quote) {
		if text[end] == '\\' {
			end++
		}
		end++
	}
	return span{start, min(end, len(text))}
}

// schemeLength returns the length of a leading "Bearer " or the like.
func schemeLength(value string) int {
	for _, scheme := range [...]string{"bearer ", "basic ", "token ", "apikey "} {
		if len(value) >= len(scheme) && strings.EqualFold(value[:len(scheme)], scheme) {
			return len(scheme)
		}
	}
	return 0
}

func isNameByte(c byte) bool {
	return isUpper(c) || isLower(c) || '0' <= c && c <= '9' || c == '_' || c == '-' || c == '.'
}

// skip returns the first position from i on that holds none of chars.
func skip(text string, i int, chars string) int {
	return len(text) - len(strings.TrimLeft(text[i:], chars))
}

// until returns the first position from i on that holds one of chars, or the end.
func until(text string, i int, chars string) int {
	if n := strings.IndexAny(text[i:], chars); n >= 0 {
		return i + n
	}
	return len(text)
}
