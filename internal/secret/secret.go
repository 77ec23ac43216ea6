// Package secret finds a server's secrets, and keeps them out of what preheat says and stores.
//
// Start with [Of]. A secret is a URL's credentials, or a value of 8 or more characters in a
// variable, flag, header or query whose name suggests one. It is known in its escaped forms too.
package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/preheat-mcp/preheat/internal/text"
)

// Mark stands where a secret stood.
const Mark = "[redacted]"

const (
	minLength = 8
	// maxAdded bounds the forms kept for [Set.Add], since a long session refreshes its tokens for ever.
	maxAdded = 256
)

// A Set is the secrets of one server. It is safe for concurrent use, and a nil Set is empty.
type Set struct {
	given func() forms

	mu    sync.Mutex
	added forms // replaced, never changed
}

// Sources are the places where a server's secrets may stand.
type Sources struct {
	Env     []string // as KEY=value
	Headers []string // as Name=value
	Command []string
	Texts   []string // such as a URL or a shell command
}

// Of returns the secrets in s. It looks for them on first use, so a launch pays nothing.
func Of(s Sources) *Set {
	return &Set{given: sync.OnceValue(func() forms { return collect(s) })}
}

// Add makes a secret of a value that came later, such as an access token.
func (s *Set) Add(value string) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	added := slices.Clone(s.added[max(len(s.added)-maxAdded, 0):])
	added.addValue(value)
	s.added = added
}

// Redact replaces each secret by [Mark], and the credentials of any URL as well.
// Text whose colours part a secret loses them, since a terminal would show it whole.
func (s *Set) Redact(said string) string {
	said = cover(said, s.find(said))
	if unstyled := text.Unstyled(said); len(unstyled) < len(said) {
		if parted := s.find(unstyled); parted != nil {
			return cover(unstyled, parted)
		}
	}
	return said
}

// Line is [text.Line] for what may hold a secret. It redacts both before and after, since a secret
// may hold a control character or be parted by one.
func (s *Set) Line(said string) string {
	said = s.Redact(said)
	if line := text.Line(said); line != said {
		return s.Redact(line)
	}
	return said
}

// Boundary returns the first position from i on at which a cut parts no secret.
func (s *Set) Boundary(said string, i int) int {
	for _, secret := range sorted(s.find(said)) {
		if secret.start < i {
			i = max(i, secret.end)
		}
	}
	return i
}

func (s *Set) find(said string) []span {
	spans := credentials(said)
	for _, known := range s.known() {
		for _, form := range known {
			for from := 0; ; from++ {
				next := strings.Index(said[from:], form)
				if next < 0 {
					break
				}
				from += next
				spans = append(spans, span{from, from + len(form)})
			}
		}
	}
	return spans
}

// Holds reports whether data holds one of the secrets.
func (s *Set) Holds(data []byte) bool {
	for _, known := range s.known() {
		if slices.ContainsFunc(known, func(form string) bool { return bytes.Contains(data, []byte(form)) }) {
			return true
		}
	}
	return false
}

func (s *Set) known() (known [2]forms) {
	if s == nil {
		return known
	}
	if s.given != nil {
		known[0] = s.given()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known[1] = s.added
	return known
}

// counts reports whether the value of a secret's name is one.
func counts(value string) bool {
	switch value {
	case "password", "postgres", "disabled", "required", "optional":
		return false // blanking a common word would give it away, and keep catalogues from the cache
	}
	isReference := strings.HasPrefix(value, "${") && strings.HasSuffix(value, "}") && !strings.Contains(value, ":-")
	return utf8.RuneCountInString(value) >= minLength && !isReference
}

// forms are the ways in which secrets may be spelled.
type forms []string

func collect(s Sources) forms {
	var f forms
	for _, variable := range slices.Concat(s.Env, s.Headers) {
		name, value, _ := strings.Cut(variable, "=")
		f.addNamed(name, value)
	}
	for i, arg := range s.Command {
		// An argument is whole, so its value runs to the end, past spaces and quotes.
		if end := until(arg, 0, "=: /"); end < len(arg) && (arg[end] == '=' || arg[end] == ':') && IsName(arg[:end]) {
			f.addValue(arg[end+1:])
		}
		if i > 0 && isSecretFlag(s.Command[i-1]) && !strings.HasPrefix(arg, "--") {
			f.addValue(arg)
		}
		f.addWithin(arg)
	}
	for _, said := range s.Texts {
		f.addWithin(said)
	}
	return f
}

func isSecretFlag(arg string) bool {
	return strings.HasPrefix(arg, "-") && !strings.ContainsAny(arg, "= ") && IsName(arg)
}

func (f *forms) addNamed(name, value string) {
	if IsName(name) {
		f.addValue(value)
	}
	if strings.ContainsAny(value, "=: ") {
		f.addWithin(value)
	}
}

// addWithin adds the secrets that a longer text holds.
func (f *forms) addWithin(said string) {
	for _, s := range credentials(said) {
		pair := said[s.start:s.end]
		user, password, _ := strings.Cut(pair, ":")
		f.add(pair + "@") // with the @, even a short pair is unmistakable
		f.add(base64.StdEncoding.EncodeToString([]byte(unescape(user) + ":" + unescape(password))))
		if password != user {
			f.addEncoded(password)
		}
		if len(user) >= 2*minLength && len(password) <= len("x-oauth-basic") {
			f.addEncoded(user) // a token in the user's place
		}
	}
	for _, s := range namedValues(said) {
		f.addEncoded(said[s.start:s.end])
	}
}

// addEncoded adds a value that may itself be escaped for a URL or for JSON.
func (f *forms) addEncoded(value string) {
	f.addValue(value)
	f.addValue(unescape(value))
	var plain string
	if strings.Contains(value, `\`) && json.Unmarshal([]byte(`"`+value+`"`), &plain) == nil {
		f.addValue(plain)
	}
}

func unescape(value string) string {
	if plain, err := url.PathUnescape(value); err == nil {
		return plain
	}
	return value
}

func (f *forms) addValue(value string) {
	value = strings.TrimSpace(value)
	if value = value[schemeLength(value):]; !counts(value) {
		return
	}
	quoted, _ := json.Marshal(value) // a string always encodes
	forHTML := string(quoted[1 : len(quoted)-1])
	forJSON := forHTML
	if strings.ContainsAny(value, "<>&") {
		forJSON = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(forHTML)
	}
	forQuery := url.QueryEscape(value)
	f.add(value, forHTML, forJSON, strings.ReplaceAll(forJSON, "/", `\/`), asciiOnly(forJSON),
		forQuery, strings.ReplaceAll(forQuery, "+", "%20"), url.PathEscape(value))
	if strings.Contains(value, "\n") { // a log is redacted a line at a time
		for line := range strings.Lines(value) {
			if line = strings.TrimSpace(line); !strings.HasPrefix(line, "-----") {
				f.add(line)
			}
		}
	}
}

func (f *forms) add(spellings ...string) {
	for _, form := range spellings {
		if len(form) >= minLength && !slices.Contains(*f, form) {
			*f = append(*f, form)
		}
	}
}

// asciiOnly escapes text as Python's JSON encoder does.
func asciiOnly(said string) string {
	var escaped []byte
	for _, unit := range utf16.Encode([]rune(said)) {
		if unit < utf8.RuneSelf {
			escaped = append(escaped, byte(unit))
		} else {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return string(escaped)
}
