package catalog

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// Catalogues lie in this folder of the state folder, and are changed under this lock.
const (
	folder   = "catalog"
	lockName = "catalog.lock"
)

// A Location is where a server's catalogues are kept, and whose they are.
type Location struct {
	Home   state.Dir
	Server server.Spec

	// Identify says who we are to a remote server. It may be nil.
	Identify func() string
	// Package names the package and the version that a launcher runs, or returns "". It may be nil.
	Package func() string
	// Anywhere is the user's word that what the server offers does not depend on the project.
	Anywhere bool
	// Supersedes makes what is learned here take the place of every variant from before that time.
	// An older one that proves to hold the same answer stays.
	Supersedes time.Time
	// Brief means that the server is stopped once it has listed, so tools that it registers late are missed.
	Brief bool
	// Bypassed means that nothing is found and nothing is stored.
	Bypassed bool
	// Surroundings, if not nil, are shared with the other stores of the same launch.
	Surroundings *Surroundings
}

// A Store holds one server's catalogues as one session sees them. It is safe for concurrent use.
type Store struct {
	Location

	loaded   sync.Once
	snapshot atomic.Pointer[snapshot]

	mu      sync.Mutex // held during disk work, so Find must not take it
	session session
}

// A snapshot is what was on disk when a session began. It never changes.
type snapshot struct {
	here     origin // without its client
	evidence evidence
	variants []variant
}

// A Query says whom a catalogue is wanted for.
type Query struct {
	Handshake handshake.Request
	Client    mcp.Client // how the client behaves; the zero Client follows the specification
	Roots     string     // from [Roots], or [AnyRoots]
}

// NewStore returns the store at a location. It reads nothing yet.
func NewStore(location Location) *Store { return &Store{Location: location} }

// Load reads the files, so that [Store.Find] does no disk work. Only its first call does anything.
func (s *Store) Load() {
	s.loaded.Do(func() { s.read(s.account(), cmp.Or(s.Surroundings, new(Surroundings))) })
}

// Reidentify notices a login or a logout. What is found and learned from here on is that account's.
func (s *Store) Reidentify() {
	s.Load()
	account := s.account()
	if account != s.snapshot.Load().here.account {
		s.read(account, new(Surroundings))
	}
}

func (s *Store) account() string {
	if s.Identify == nil {
		return ""
	}
	return s.Identify()
}

func (s *Store) read(account string, around *Surroundings) {
	if s.Bypassed {
		s.snapshot.Store(&snapshot{here: origin{account: account}})
		return
	}
	f := readFile(s.Home.Path(folder, s.fileName()))
	restarts := around.restarts.get(s.Home, func() jsonrpc.Value { return readRestarts(s.Home) })
	f.supersede(lastRestart(restarts, s.Server.Name))
	here := s.origin(f.salt, account, around)
	s.snapshot.Store(&snapshot{
		here:     here,
		evidence: f.evidence,
		variants: append(f.variants, s.readFormat1(&f, here)...),
	})
}

func (s *Store) fileName() string { return s.Server.ID() + ".jsonl" }

// origin describes the session as it is now, but for its client.
func (s *Store) origin(salt, account string, around *Surroundings) origin {
	var packageVersion string
	if s.Package != nil {
		packageVersion = s.Package()
	}
	here := around.originOf(s.Server, packageVersion, salt)
	here.account = account
	return here
}

// Find returns the exact catalogue or else, of those that the session may borrow, the nearest.
// It answers from the disk as it was at [Store.Load].
func (s *Store) Find(q Query) (Catalogue, bool) {
	s.Load()
	disk := s.snapshot.Load()
	var (
		partial    Catalogue
		hasPartial bool
	)
	for _, c := range nearest(disk.variants, disk.here.forClient(q.Handshake), q) {
		lent, allowed := disk.evidence.lend(c.variant, c.gap, q.Client)
		switch {
		case !allowed:
		case c.gap.lines == 0, lent.Complete(), lent.Refusal != nil:
			return lent, true
		case !hasPartial:
			partial = lent
			hasPartial = true
		}
	}
	return partial, hasPartial
}

// DependsOnRoots reports whether the client's roots must be known to choose a catalogue.
func (s *Store) DependsOnRoots() bool {
	s.Load()
	return slices.ContainsFunc(s.snapshot.Load().variants, func(v variant) bool { return v.Roots != "" && !v.superseded })
}

// ProjectsDecided reports whether it is known if the server's answers depend on the project, and if so whether they do.
func (s *Store) ProjectsDecided() (decided, differ bool) {
	s.Load()
	e := s.snapshot.Load().evidence
	return (e.agreed | e.differed).has(acrossProjects), e.differed.has(acrossProjects)
}

// A candidate is a variant that fits a session.
type candidate struct {
	*variant
	gap gap
}

// nearest returns the variants that fit a session, the nearest first. Among equals the newest is first.
func nearest(variants []variant, here origin, q Query) []candidate {
	var candidates []candidate
	relearned := isRelearned(variants, here)
	for i := range variants {
		v := &variants[i]
		if v.fits(here, q) && (!v.format1 || !relearned) {
			candidates = append(candidates, candidate{v, v.gapTo(here, q.Roots)})
		}
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int {
		return cmp.Or(
			cmp.Compare(a.gap.lines&acrossPrograms, b.gap.lines&acrossPrograms),
			cmp.Compare(a.gap.lines&acrossCredentials, b.gap.lines&acrossCredentials),
			// A setting outweighs folder and client, since it can withhold tools on purpose.
			cmp.Compare(a.gap.distance, b.gap.distance),
			cmp.Compare(a.gap.lines&acrossFolders, b.gap.lines&acrossFolders),
			cmp.Compare(a.gap.lines&acrossClients, b.gap.lines&acrossClients),
			preferTrue(a.asked == here.asked, b.asked == here.asked),
			preferTrue(a.capabilities == here.capabilities, b.capabilities == here.capabilities),
		)
	})
	return candidates
}

// preferTrue orders true before false.
func preferTrue(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
