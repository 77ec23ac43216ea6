package secret

import (
	"cmp"
	"slices"
	"strings"
)

// This file finds secrets by their shape or their surroundings, without knowing their values.

const (
	digits = "0123456789"
	quotes = `\"'`
	spaces = " \t\r\n"
)

// A span is where a secret lies in a text.
type span struct{ start, end int }

func (s span) of(text string) string { return text[s.start:s.end] }

func sorted(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return spans
}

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

// findUnknown finds all that looks like a secret in text.
func findUnknown(text string) []span {
	found := slices.Concat(logins(text), issuedTokens(text))
	for _, value := range namedValues(text) {
		found = append(found, value.span)
	}
	return found
}

// logins finds the user:password of every URL and data source name in text.
func logins(text string) []span { return append(urlLogins(text), dataSourceLogins(text)...) }

// urlLogins finds the user:password of every URL in text. A user alone counts if it is long
// enough to be a token.
func urlLogins(text string) []span {
	var found []span
	for start := 0; ; {
		next := strings.Index(text[start:], "://")
		if next < 0 {
			return found
		}
		start += next + len("://")
		authority := text[start:until(text, start, `/"<>`+spaces)]
		end := strings.LastIndexByte(authority, '@')
		if end < 0 {
			continue
		}
		user, password, _ := strings.Cut(authority[:end], ":")
		// An @ after host? or host:port? belongs to the query, but a password may hold a bare ?.
		port, _, hasQuery := strings.Cut(password, "?")
		inQuery := strings.Contains(user, "?") || hasQuery && isNumber(port)
		if !inQuery && (password != "" || len(user) >= 2*minLength) {
			found = append(found, span{start, start + end})
		}
	}
}

// dataSourceLogins finds the user:password in MySQL's user:password@tcp(host) and its like.
func dataSourceLogins(text string) []span {
	var found []span
	for _, network := range [...]string{"@tcp(", "@unix(", "@("} {
		for from := 0; ; {
			next := strings.Index(text[from:], network)
			if next < 0 {
				break
			}
			end := from + next
			start := from + strings.LastIndexAny(text[from:end], `"'`+spaces) + 1
			user, _, hasPassword := strings.Cut(text[start:end], ":")
			if hasPassword {
				found = append(found, span{start + strings.LastIndexByte(user, '=') + 1, end})
			}
			from = end + len(network)
		}
	}
	return found
}

// issuedTokens finds the tokens that well-known services mark with a prefix. A server may
// have read one from a file of its own, and print it under no name.
func issuedTokens(text string) []span {
	const shortest = 20
	var found []span
	for start := 0; start < len(text); start++ {
		end := endOfName(text, start)
		word := text[start:end]
		if len(word) >= shortest && hasIssuerPrefix(word) && strings.ContainsAny(word, digits) {
			found = append(found, span{start, start + len(strings.TrimRight(word, "."))})
		}
		start = end
	}
	return found
}

func hasIssuerPrefix(word string) bool {
	prefixes := []string{
		"sk-", "sk_live_", "sk_test_", "rk_live_", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-",
		"xoxb-", "xoxp-", "xapp-", "AKIA", "AIza", "ya29.", "eyJ",
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
}

// A namedValue is a secret in a text, with the meaning of the name before it.
type namedValue struct {
	span
	meaning meaning
}

// namedValues finds the values in `NAME=value`, `"name": "value"`, `Name: Bearer value` and
// `--name value`, where the name suggests a secret. That covers queries, connection strings,
// JSON in an argument, and a script for `sh -c`.
func namedValues(text string) []namedValue {
	var found []namedValue
	for i := 0; i < len(text); i++ {
		start := i
		i = endOfName(text, start)
		inPath := start > 0 && text[start-1] == '/'
		if i == start || inPath {
			continue
		}
		name := text[start:i]
		valueStart, hasValue := startOfValue(text, i, name[0] == '-')
		if !hasValue {
			continue
		}
		m := meaningOf(name)
		if name == "Pwd" { // This is how ODBC spells it.
			m = password
		}
		if !m.holdsSecret() {
			continue
		}
		value := valueAt(text, valueStart)
		if m.isSecret(value.of(text)) && !isProse(text, i, value) {
			found = append(found, namedValue{value, m})
		}
		i = max(i, value.end-1)
	}
	return found
}

// isProse reports whether a name and its value are just words of a sentence, as in "bad token: unexpected end".
func isProse(text string, nameEnd int, value span) bool {
	separator := text[nameEnd:value.start]
	goesOn := value.end+1 < len(text) && text[value.end] == ' ' && isNameByte(text[value.end+1])
	return (separator == ": " || separator == " ") && goesOn && isWord(value.of(text)) && text[value.end+1] != '-'
}

// startOfValue returns where the value begins, if the name that ends at nameEnd is given one.
func startOfValue(text string, nameEnd int, isFlag bool) (start int, found bool) {
	next := skip(text, skip(text, nameEnd, quotes), " \t")
	if next < len(text) && (text[next] == '=' || text[next] == ':') {
		return skip(text, next+1, " \t"), true
	}
	if !isFlag || next == nameEnd {
		return 0, false
	}
	next = skip(text, next, ","+spaces)
	isAnotherFlag := strings.HasPrefix(text[skip(text, next, quotes):], "--")
	return next, !isAnotherFlag
}

// valueAt returns the value that begins at start, without its quotes and without a scheme such as "Bearer".
func valueAt(text string, start int) span {
	opening := skip(text, start, `\`)
	isQuoted := opening < len(text) && (text[opening] == '"' || text[opening] == '\'')
	if !isQuoted {
		start += schemeLength(text[start:])
		return span{start, until(text, start, `"'&;`+spaces)}
	}
	quote := text[start : opening+1] // It has backslashes where JSON is nested in JSON.
	start = opening + 1 + schemeLength(text[opening+1:])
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

func isNameByte(c byte) bool { return isAlphanumeric(c) || c == '_' || c == '-' || c == '.' }

func isAlphanumeric(c byte) bool { return isUpper(c) || isLower(c) || isDigit(c) }

// endOfName returns the first position from i on that cannot be part of a name.
func endOfName(text string, i int) int {
	for i < len(text) && isNameByte(text[i]) {
		i++
	}
	return i
}

// skip returns the first position from i on that holds none of chars.
func skip(text string, i int, chars string) int {
	return len(text) - len(strings.TrimLeft(text[i:], chars))
}

// until returns the first position from i on that holds one of chars, or the end.
func until(text string, i int, chars string) int {
	n := strings.IndexAny(text[i:], chars)
	if n < 0 {
		return len(text)
	}
	return i + n
}
