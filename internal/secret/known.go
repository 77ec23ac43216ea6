package secret

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// minPasswordLength is the length below which a password is masked only where its name stands before it.
const minPasswordLength = 4

// known holds the values of secrets.
type known struct {
	// spellings are the ways in which the distinctive secrets may be written.
	spellings []string
	// passwords are too short or too simple to be told from other text. They are masked where they
	// stand as a word of their own, but they do not keep an answer out of the cache.
	passwords []string
}

// collect finds the secrets in the places where a server is given them.
func collect(s Sources) known {
	var k known
	for _, variable := range slices.Concat(s.Env, s.Headers) {
		name, value, _ := strings.Cut(variable, "=")
		k.addValue(meaningOf(name), value)
		if strings.ContainsAny(value, "=: ") {
			k.addWithin(value)
		}
	}
	for i, arg := range s.Command {
		// An argument is whole, so its value runs to the end, past spaces and quotes.
		nameEnd := until(arg, 0, "=: /")
		if nameEnd < len(arg) && (arg[nameEnd] == '=' || arg[nameEnd] == ':') {
			k.addValue(meaningOf(arg[:nameEnd]), arg[nameEnd+1:])
		}
		if i > 0 && isBareFlag(s.Command[i-1]) && !strings.HasPrefix(arg, "--") {
			k.addValue(meaningOf(s.Command[i-1]), arg)
		}
		k.addWithin(arg)
	}
	for _, text := range s.Texts {
		k.addWithin(text)
	}
	return k
}

func isBareFlag(arg string) bool {
	return strings.HasPrefix(arg, "-") && !strings.ContainsAny(arg, "= ")
}

// addWithin adds the secrets that a longer text holds.
func (k *known) addWithin(text string) {
	for _, login := range logins(text) {
		k.addLogin(login.of(text))
	}
	for _, value := range namedValues(text) {
		k.addEncoded(value.meaning, value.of(text))
	}
}

func (k *known) addLogin(login string) {
	user, secret, _ := strings.Cut(login, ":")
	k.addSpellings(login + "@") // With the @, even a short login is unmistakable.
	k.addSpellings(base64.StdEncoding.EncodeToString([]byte(unescape(user) + ":" + unescape(secret))))
	if secret != user {
		k.addEncoded(password, secret)
	}
	userIsToken := len(user) >= 2*minLength && len(secret) <= len("x-oauth-basic")
	if userIsToken {
		k.addEncoded(token, user)
	}
}

// addEncoded adds a value that may itself be escaped for a URL or for JSON.
func (k *known) addEncoded(m meaning, value string) {
	k.addValue(m, value)
	k.addValue(m, unescape(value))
	if !strings.Contains(value, `\`) {
		return
	}
	var plain string
	if err := json.Unmarshal([]byte(`"`+value+`"`), &plain); err == nil {
		k.addValue(m, plain)
	}
}

func unescape(value string) string {
	plain, err := url.PathUnescape(value)
	if err != nil {
		return value
	}
	return plain
}

// addValue adds the value of a name, if it is a secret.
func (k *known) addValue(m meaning, value string) {
	value = strings.TrimSpace(value)
	value = value[schemeLength(value):]
	switch {
	case !m.isSecret(value):
	case isDistinctive(value):
		k.addSecret(value)
	case len(value) >= minPasswordLength && !slices.Contains(k.passwords, value):
		k.passwords = append(k.passwords, value)
	}
}

// addSecret adds a value as it is, and as JSON encoders and URLs write it.
func (k *known) addSecret(value string) {
	quoted, _ := json.Marshal(value) // A string always encodes.
	forHTML := string(quoted[1 : len(quoted)-1])
	forJSON := forHTML
	if strings.ContainsAny(value, "<>&") {
		forJSON = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(forHTML)
	}
	forQuery := url.QueryEscape(value)
	k.addSpellings(value, forHTML, forJSON, strings.ReplaceAll(forJSON, "/", `\/`), asciiOnly(forJSON))
	k.addSpellings(forQuery, strings.ReplaceAll(forQuery, "+", "%20"), url.PathEscape(value))

	// A log is redacted a line at a time, so each line of a private key is a secret of its own.
	for line := range strings.Lines(value) {
		line = strings.TrimSpace(line)
		if !strings.HasPrefix(line, "-----") {
			k.addSpellings(line)
		}
	}
}

func (k *known) addSpellings(spellings ...string) {
	for _, spelling := range spellings {
		if len(spelling) >= minLength && !slices.Contains(k.spellings, spelling) {
			k.spellings = append(k.spellings, spelling)
		}
	}
}

// asciiOnly escapes text as Python's JSON encoder does.
func asciiOnly(text string) string {
	var escaped []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit < utf8.RuneSelf {
			escaped = append(escaped, byte(unit))
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return string(escaped)
}

// find returns where the secrets lie in text.
func (k *known) find(text string) []span {
	var found []span
	for _, spelling := range k.spellings {
		found = append(found, occurrences(text, spelling)...)
	}
	for _, word := range k.passwords {
		for _, s := range occurrences(text, word) {
			continuesWord := s.start > 0 && isAlphanumeric(text[s.start-1]) || s.end < len(text) && isAlphanumeric(text[s.end])
			if !continuesWord {
				found = append(found, s)
			}
		}
	}
	return found
}

// occurrences returns each place of part in text, also where they overlap.
func occurrences(text, part string) []span {
	var found []span
	for from := 0; ; from++ {
		next := strings.Index(text[from:], part)
		if next < 0 {
			return found
		}
		from += next
		found = append(found, span{from, from + len(part)})
	}
}
