// Package secret finds a server's secrets, and keeps them out of what preheat says and stores.
//
// Start with [Of]. A secret is the login in a URL or connection string, or the value of a variable,
// flag, header or query whose name suggests one. It is known in its escaped forms too.
// No masking is complete, so masked text is for the person who runs preheat, and never for a model.
package secret

import (
	"bytes"
	"slices"
	"sync"

	"github.com/preheat-mcp/preheat/internal/text"
)

// Mark stands where a secret stood.
const Mark = "[redacted]"

// maxAdded bounds the spellings kept for [Set.Add], since a long session refreshes its tokens for ever.
const maxAdded = 256

// A Set is the secrets of one server. It is safe for concurrent use, and a nil Set is empty.
type Set struct {
	given func() known

	mu    sync.Mutex
	added known // Add replaces its slice and never changes it, so a copy can be read without the mutex.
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
	return &Set{given: sync.OnceValue(func() known { return collect(s) })}
}

// Add makes a secret of a value that came later, such as an access token.
func (s *Set) Add(value string) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	latest := s.added.spellings[max(len(s.added.spellings)-maxAdded, 0):]
	s.added = known{spellings: slices.Clone(latest)}
	s.added.addSecret(value[schemeLength(value):])
}

// Mask is [Set.Redact] for text that belongs to no known server, such as a line of a config file.
func Mask(said string) string { return (*Set)(nil).Redact(said) }

// Redact replaces each of the secrets by [Mark], and anything else that looks like one: a login, the
// value after a name that suggests a secret, and a token with a well-known prefix.
// Text whose colours part a secret loses them, since a terminal would show it whole.
func (s *Set) Redact(said string) string {
	said = cover(said, s.find(said))
	unstyled := text.Unstyled(said)
	if unstyled == said {
		return said
	}
	masked := cover(unstyled, s.find(unstyled))
	if masked == unstyled {
		return said
	}
	return masked
}

// Line is [text.Line] for what may hold a secret. It redacts both before and after, since a secret
// may hold a control character or be parted by one.
func (s *Set) Line(said string) string {
	said = s.Redact(said)
	line := text.Line(said)
	if line == said {
		return said
	}
	return s.Redact(line)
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

// Holds reports whether data holds one of the secrets. It goes only by values that cannot be there by chance.
func (s *Set) Holds(data []byte) bool {
	given, added := s.known()
	isHeld := func(spelling string) bool { return bytes.Contains(data, []byte(spelling)) }
	return slices.ContainsFunc(given.spellings, isHeld) || slices.ContainsFunc(added.spellings, isHeld)
}

func (s *Set) find(said string) []span {
	given, added := s.known()
	return slices.Concat(findUnknown(said), given.find(said), added.find(said))
}

func (s *Set) known() (given, added known) {
	if s == nil {
		return known{}, known{}
	}
	if s.given != nil {
		given = s.given()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return given, s.added
}
