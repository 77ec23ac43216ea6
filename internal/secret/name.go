package secret

import (
	"iter"
	"slices"
	"strings"
)

// A meaning is what the name of a variable, flag, header or query parameter says of its value.
type meaning uint8

const (
	unrelated meaning = iota // KEYBOARD_LAYOUT
	describes                // AUTH_MODE says something about a secret.
	locates                  // TOKEN_FILE says where a secret is, or whose it is.
	login                    // BW_SESSION is a secret only if its value is a long token.
	dataKey                  // SORT_KEY is a key into data, unless its value looks made up by a machine.
	anyKey                   // STRIPE_KEY is a secret, unless its value is clearly the name of a field.
	token                    // API_KEY
	password                 // DB_PASSWORD is a secret however short or simple it is.
)

// holdsSecret reports whether a value under such a name can be a secret.
func (m meaning) holdsSecret() bool {
	return m == dataKey || m == anyKey || m == token || m == password
}

// IsName reports whether the name of a variable, flag, header or query parameter suggests a secret.
// It goes by words, so API_KEY, apiKey and PGPASSWORD do, and KEYBOARD_LAYOUT does not.
// Nor does a name that ends by describing a secret, as SSH_AUTH_SOCK and AUTH_MODE do.
func IsName(name string) bool { return meaningOf(name).holdsSecret() }

func meaningOf(name string) meaning {
	var (
		found      meaning
		last       string
		saysSecret bool
	)
	lower := lowerASCII(name)
	for place := range words(name) {
		word := place.of(lower)
		switch {
		case isPasswordWord(word, last):
			found = token
			saysSecret = true
		case isTokenWord(word):
			found = token
		case word == "key" || word == "keys":
			if found != token {
				found = kindOfKey(last)
			}
		}
		last = word
	}
	if found == unrelated {
		if hasSuffix(lower, "_session", "_session_id", "_sessionid", "_session_string") {
			return login
		}
		return unrelated
	}
	switch last {
	case "file", "path", "dir", "folder", "name", "user", "username":
		return locates
	case "sock", "socket", "mode", "type", "method", "provider", "scheme", "format", "scope", "scopes",
		"prefix", "suffix", "separator", "delimiter", "field", "column", "ttl", "timeout", "expiry", "limit", "length",
		"size", "count", "algorithm", "encoding", "issuer", "audience", "realm", "enabled", "strategy", "policy", "backend",
		"driver", "plugin", "helper", "mechanism", "flow", "kind", "unit", "budget", "model", "style", "case", "order",
		"level", "location", "region", "version", "database":
		return describes
	case "url", "uri", "endpoint", "host", "domain", "server":
		if !saysSecret { // TOKEN_URL is where one gets a token, whereas SECRET_URL is one.
			return describes
		}
	}
	if isPasswordWord(last, name) {
		return password
	}
	return found
}

// isPasswordWord reports whether a word means a password. PWD does only after another word, since alone it is a folder.
func isPasswordWord(word, before string) bool {
	return word == "pass" || word == "pwd" && before != "" ||
		hasSuffix(word, "secret", "secrets", "password", "passwords", "passwd", "passphrase")
}

func isTokenWord(word string) bool {
	switch word {
	case "auth", "authorization", "authentication", "basicauth", "bearer", "cookie", "jwt", "pat", "sig", "signature":
		return true
	case "key", "keys", "hotkey", "hotkeys", "monkey", "turkey", "hockey", "valkey":
		return false
	}
	return hasSuffix(word, "key", "keys", "token", "tokens", "credential", "credentials")
}

// kindOfKey tells what "key" means from the word before it.
func kindOfKey(before string) meaning {
	switch before {
	case "api", "access", "private", "license", "signing", "encryption", "master", "admin", "app", "service", "client":
		return token
	case "sort", "order", "group", "by", "partition", "primary", "foreign", "unique", "index", "range", "hash", "shard", "join",
		"cache", "routing", "lookup", "search", "filter", "id", "label", "tag", "row", "object", "project", "space", "issue", "public",
		"time", "date", "timestamp", "message", "name", "title", "text", "value", "content", "metadata", "field", "column",
		"table", "record", "item", "entity", "document", "parent", "merge", "match", "dedup", "cursor", "default":
		return dataKey
	}
	return anyKey
}

func hasSuffix(word string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(word, suffix) })
}

// words splits a name at everything but letters, and where camel case starts a word.
func words(name string) iter.Seq[span] {
	return func(yield func(span) bool) {
		for start := 0; start < len(name); {
			end := endOfWord(name, start)
			if end == start {
				start++
				continue
			}
			if !yield(span{start, end}) {
				return
			}
			start = end
		}
	}
}

// endOfWord returns where the word that begins at start ends, or start if no word begins there.
func endOfWord(name string, start int) int {
	end := start
	for end < len(name) && isUpper(name[end]) {
		end++
	}
	isAcronym := end-start > 2
	if isAcronym && end < len(name) && isLower(name[end]) && name[end:] != "s" {
		return end - 1 // The last capital of "JWTValue" starts the next word.
	}
	for end < len(name) && isLower(name[end]) {
		end++
	}
	return end
}

// lowerASCII is strings.ToLower that keeps each byte in its place.
func lowerASCII(name string) string {
	lower := []byte(name)
	for i, c := range lower {
		if isUpper(c) {
			lower[i] = c - 'A' + 'a'
		}
	}
	return string(lower)
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
func isDigit(c byte) bool { return '0' <= c && c <= '9' }
