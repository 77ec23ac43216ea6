package secret

import (
	"iter"
	"strings"
)

// IsName reports whether the name of a variable, flag, header or query parameter suggests a secret.
// It goes by words, so API_KEY, apiKey and PGPASSWORD do, and KEYBOARD_LAYOUT does not.
// Nor does a name that ends by describing a secret, as SSH_AUTH_SOCK and AUTH_MODE do.
func IsName(name string) bool {
	var suggests, certain bool
	var last string
	for word := range words(name) {
		word = strings.ToLower(word)
		certain = certain || hasSuffix(word, "secret", "secrets", "password", "passwords", "passwd", "passphrase")
		suggests = suggests || certain || isWord(word) || word == "pwd" && last != "" // PWD alone is a folder
		last = word
	}
	switch last {
	case "file", "path", "dir", "folder", "sock", "socket",
		"mode", "type", "method", "provider", "scheme", "format", "name", "user", "username", "scope", "scopes":
		return false
	case "url", "uri", "endpoint", "host", "domain", "server":
		return certain // TOKEN_URL is where one gets a token; SECRET_URL is one
	}
	return suggests
}

func isWord(word string) bool {
	switch word {
	case "auth", "authorization", "authentication", "basicauth", "bearer", "cookie", "jwt", "pass", "pat", "sig", "signature":
		return true
	case "hotkey", "hotkeys", "monkey", "turkey", "hockey", "valkey":
		return false
	}
	return hasSuffix(word, "key", "keys", "token", "tokens", "credential", "credentials")
}

func hasSuffix(word string, suffixes ...string) bool {
	for _, suffix := range suffixes {
		if strings.HasSuffix(word, suffix) {
			return true
		}
	}
	return false
}

// words splits a name at everything but letters, and where camel case starts a word.
func words(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; i < len(name); {
			start := i
			for i < len(name) && isUpper(name[i]) {
				i++
			}
			if i-start > 2 && i < len(name) && isLower(name[i]) && name[i:] != "s" {
				i-- // the last capital of "JWTValue" starts the next word
			} else {
				for i < len(name) && isLower(name[i]) {
					i++
				}
			}
			if i == start {
				i++
			} else if !yield(name[start:i]) {
				return
			}
		}
	}
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
