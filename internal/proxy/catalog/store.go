package catalog

import (
	"os"
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const folder = "catalog"

// A Location is where a server's catalogues are kept, and whose they are.
type Location struct {
	Home     state.Dir
	Server   server.Spec
	Identify func() string // says who we are to a remote server; may be nil
	Anywhere bool          // the server runs in an empty scratch folder, so what it offers holds in all
}

// A Store holds one server's catalogues as one session sees them. It is safe for concurrent use.
type Store struct {
	Location

	mu       sync.Mutex
	identity string
	sources  []*source // the folder's own, then the one for anywhere
	learned  map[mcp.Era]*variant
}

// A source is a file that was read, with this session's environment in that file's terms.
type source struct {
	file
	anywhere bool
	env      func() fingerprint
}

// NewStore returns the shelf at a place. It reads nothing yet.
func NewStore(location Location) *Store { return &Store{Location: location} }

// Reidentify notices a login or a logout. What is learned from here on is that identity's.
func (s *Store) Reidentify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.identify()
}

func (s *Store) identify() {
	if s.Identify == nil {
		return
	}
	if now := s.Identify(); now != s.identity {
		s.identity, s.sources, s.learned = now, nil, nil
	}
}

func (s *Store) fileName(anywhere bool) string {
	dir := s.Server.Dir
	if anywhere {
		dir = "\x00anywhere"
	}
	return server.Digest(s.Server.ID(), s.identity, dir) + ".jsonl"
}

func (s *Store) load() []*source {
	if s.sources != nil {
		return s.sources
	}
	if s.identity == "" {
		s.identify()
	}
	for _, anywhere := range []bool{false, true} {
		src := &source{file: readFile(s.Home.Path(folder, s.fileName(anywhere))), anywhere: anywhere}
		src.env = sync.OnceValue(func() fingerprint { return newFingerprint(src.salt, s.Server.Env) })
		s.sources = append(s.sources, src)
	}
	return s.sources
}

// A Query says whom a catalogue is wanted for.
type Query struct {
	Opening handshake.Request
	Roots   string
	// AnyVersion means that the client is known to take whichever legacy version the server has given.
	AnyVersion bool
}

// Find returns the catalogue that was learned in the circumstances nearest to these.
func (s *Store) Find(q Query) (Catalogue, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.find(q)
	if v == nil {
		return Catalogue{}, false
	}
	return v.Catalogue, true
}

// DependsOnRoots reports whether the client's roots must be known to choose a catalogue.
func (s *Store) DependsOnRoots() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.load()[0].variants, func(v variant) bool { return v.Roots != "" })
}

type candidate struct {
	*variant
	from *source
}

// find returns a copy of the best variant, less what this session may not be shown.
func (s *Store) find(q Query) *variant {
	var candidates []candidate
	for _, src := range s.load() {
		for i := range src.variants {
			if v := &src.variants[i]; v.fits(q) {
				candidates = append(candidates, candidate{v, src})
			}
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return slices.Compare(a.rank(q), b.rank(q)) })
	for _, c := range candidates {
		if !c.sound() {
			continue
		}
		found := *c.variant
		resources := &found.Lists[mcp.Resources]
		if len(resources.Items(mcp.Resources)) > 0 && (c.from.anywhere || c.from.env().secrets != c.env.secrets) {
			*resources = Answer{}
		}
		return &found
	}
	return nil
}

// fits reports whether v may be served at all.
func (v *variant) fits(q Query) bool {
	if v.era != q.Opening.Era || v.Roots != "" && v.Roots != q.Roots && q.Roots != AnyRoots {
		return false
	}
	asked := q.Opening.Version()
	if v.era == mcp.Modern {
		return v.Refusal != nil || handshake.Supports(v.Opening, asked)
	}
	// A server that named an older version than it was asked for has no newer one.
	given := v.Opening.Get("protocolVersion").Text()
	return v.asked == asked || given == asked || given < v.asked && given < asked || q.AnyVersion
}

// rank orders candidates, the lowest first. A setting outweighs the client, since it can withhold tools on purpose.
func (c candidate) rank(q Query) []int {
	differs := func(a, b string) int {
		if a == b {
			return 0
		}
		return 1
	}
	env := c.from.env()
	return []int{
		distance(c.env.settings, env.settings),
		differs(c.asked, q.Opening.Version()),
		differs(c.capabilities, capabilitiesOf(q.Opening)),
		distance(c.env.volatile, env.volatile),
	}
}

func capabilitiesOf(o handshake.Request) string { return server.Digest(string(o.Capabilities()))[:12] }

// Touch marks the files as in use, at most once a day, so that pruning spares them.
func (s *Store) Touch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, anywhere := range []bool{false, true} {
		path, now := s.Home.Path(folder, s.fileName(anywhere)), time.Now()
		if info, err := os.Stat(path); err == nil && now.Sub(info.ModTime()) > 24*time.Hour {
			_ = os.Chtimes(path, now, now) // at worst the catalogue is pruned and learned again
		}
	}
}
