package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A fingerprint says how near two environments are, and stores none of their names or values.
// Each variable is a short salted hash of its name, then one of its value.
type fingerprint struct {
	settings string
	volatile string // variables that look like noise, and count only where all else is equal
	secrets  string // one digest of them all
}

const hashLen = 6

func newFingerprint(salt string, env []string) fingerprint {
	var settings, volatile []string
	variables := server.Settings(env)
	for name, value := range variables {
		pair := server.Digest(salt, name)[:hashLen] + server.Digest(salt, name, value)[:hashLen]
		if server.LooksVolatile(name) {
			volatile = append(volatile, pair)
		} else {
			settings = append(settings, pair)
		}
	}
	slices.Sort(settings)
	slices.Sort(volatile)
	maps.DeleteFunc(variables, func(name, value string) bool {
		mayHoldCredentials := strings.Contains(value, "://") && strings.ContainsAny(value, "@?")
		return !secret.IsName(name) && !mayHoldCredentials
	})
	return fingerprint{strings.Join(settings, ""), strings.Join(volatile, ""), server.DigestVariables(salt, variables)}
}

// distance weighs the variables that two sorted runs of hashes do not agree on. Another value
// counts for more than none, since a setting that was never seen to matter is likely the default.
func distance(a, b string) int {
	const pairLen = 2 * hashLen
	var differing int
	for len(a) >= pairLen && len(b) >= pairLen {
		order := strings.Compare(a[:hashLen], b[:hashLen])
		if order != 0 {
			differing++
		} else if a[:pairLen] != b[:pairLen] {
			differing += 2
		}
		if order <= 0 {
			a = a[pairLen:]
		}
		if order >= 0 {
			b = b[pairLen:]
		}
	}
	return differing + (len(a)+len(b))/pairLen
}
