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

	loaded   sync.Once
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

// NewStore returns the store at a location. It reads nothing yet.
func NewStore(location Location) *Store { return &Store{Location: location} }

// Load reads the files, so that [Store.Find] does no disk work. Only its first call does anything.
func (s *Store) Load() { s.loaded.Do(s.read) }

// Reidentify notices a login or a logout, and reads that identity's files. What is learned from here on is that identity's.
func (s *Store) Reidentify() {
	s.Load()
	if s.Identify != nil {
		s.read()
	}
}

// read does its disk work before it takes the mutex, which Find must never wait long for.
func (s *Store) read() {
	var identity string
	if s.Identify != nil {
		identity = s.Identify()
	}
	var sources []*source
	for _, anywhere := range []bool{false, true} {
		src := &source{file: readFile(s.Home.Path(folder, s.fileNameFor(identity, anywhere))), anywhere: anywhere}
		src.env = sync.OnceValue(func() fingerprint { return newFingerprint(src.salt, s.Server.Env) })
		sources = append(sources, src)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sources == nil || identity != s.identity {
		s.identity = identity
		s.sources = sources
		s.learned = nil
	}
}

func (s *Store) fileName(anywhere bool) string { return s.fileNameFor(s.identity, anywhere) }

func (s *Store) fileNameFor(identity string, anywhere bool) string {
	dir := s.Server.Dir
	if anywhere {
		dir = "\x00anywhere"
	}
	return server.Digest(s.Server.ID(), identity, dir) + ".jsonl"
}

// A Query says whom a catalogue is wanted for.
type Query struct {
	Opening handshake.Request
	Client  mcp.Client // how the client behaves; the zero Client follows the specification
	Roots   string
	// AnyVersion means that the client is known to take whichever legacy version the server has given.
	AnyVersion bool
}

// Find returns the catalogue that was learned in the circumstances nearest to these.
func (s *Store) Find(q Query) (Catalogue, bool) {
	s.Load()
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
	s.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.sources[0].variants, func(v variant) bool { return v.Roots != "" })
}

type candidate struct {
	*variant
	from *source
}

// find returns a copy of the best variant, less what this session may not be shown.
func (s *Store) find(q Query) *variant {
	var candidates []candidate
	for _, src := range s.sources {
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
		found.Borrowed = c.from.anywhere || slices.Max(c.rank(q)[:3]) > 0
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
	return v.asked == asked || given == asked || given < v.asked && given < asked || q.AnyVersion || q.Client.FallsBack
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
	identity := s.identity
	s.mu.Unlock()
	for _, anywhere := range []bool{false, true} {
		path, now := s.Home.Path(folder, s.fileNameFor(identity, anywhere)), time.Now()
		if info, err := os.Stat(path); err == nil && now.Sub(info.ModTime()) > 24*time.Hour {
			_ = os.Chtimes(path, now, now) // at worst the catalogue is pruned and learned again
		}
	}
}
