package catalog

import (
	"bytes"
	"os"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	// confirmEvery is how old a variant's date may get before an unchanged answer is written again.
	confirmEvery = time.Hour
	// settleTime is how long after a start a server may still be registering tools.
	settleTime = 30 * time.Second
	// lockTimeout is how long a write waits for other sessions. Without the lock it is still whole,
	// and at worst drops what another session has just learned.
	lockTimeout = time.Second
	// largeFile is the size from which a write is followed by pruning.
	largeFile = 1 << 20
)

// session is what a store remembers between one session's calls to Learn.
type session struct {
	doubting bool // It has seen an empty list in place of a good one.

	// The evidence from a start is provisional until the server has settled, since a first list may lack late tools.
	provisional evidence
	settles     time.Time
	firstTools  string // the digest of the tools that the server listed first in that time
}

// DropRefusal forgets that the server refused server/discover, because it has now been seen to answer.
func (s *Store) DropRefusal(Query) error {
	return s.change(func(f *file) { f.dropRefusals() })
}

// Learn stores what the live server said, and what that shows about borrowing. What live lacks stays as it was.
// It writes only if something has changed, or an hour has passed.
func (s *Store) Learn(q Query, live Catalogue) error {
	if live.Handshake == nil && live.Refusal == nil {
		return s.DropRefusal(q)
	}
	s.Load()
	return s.change(func(f *file) {
		here := s.origin(f.salt, s.snapshot.Load().here.account, new(Surroundings))
		l := lesson{file: f, session: &s.session, query: q, supersedes: s.Supersedes, brief: s.Brief, now: time.Now()}
		l.live = variant{Catalogue: live, origin: here.forClient(q.Handshake), kind: kindOf(s.Server.Dir)}
		l.learn(namesOf(s.Server.Dir), s.readFormat1(f, here))
		if s.Anywhere && live.Complete() {
			f.evidence.agreed |= acrossProjects
		}
	})
}

// change applies an edit to the entry's file, under a lock that all sessions take.
func (s *Store) change(edit func(*file)) error {
	if s.Bypassed {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := s.Home.Make(folder); err != nil {
		return err
	}
	unlock := state.LockIfPossible(s.Home.Path(lockName), lockTimeout)
	defer unlock()

	before, _ := os.ReadFile(s.Home.Path(folder, s.fileName())) // A file that cannot be read is begun anew.
	f := decodeFile(before)
	if f.salt == "" {
		// The entries of a state folder have the same salt, so that a gateway hashes its environment once.
		f.salt = shortDigest(string(s.Home))
	}
	f.supersede(lastRestart(readRestarts(s.Home), s.Server.Name))
	edit(&f)
	after := f.encodeWithinBounds()
	if bytes.Equal(before, after) {
		return nil
	}
	err := s.Home.Write(folder, s.fileName(), after)
	if len(after) > largeFile {
		s.Home.Prune(folder)
	}
	return err
}

// A lesson works one live answer into a file.
type lesson struct {
	comparer
	file       *file
	session    *session
	query      Query
	now        time.Time
	supersedes time.Time
	brief      bool
	live       variant
}

func (l *lesson) learn(folder folderNames, format1 []variant) {
	complete := l.live.Complete()
	if complete {
		l.file.supersede(l.supersedes)
	}
	if l.live.era == mcp.Modern && l.live.Refusal == nil {
		l.file.dropRefusals()
	}

	next := l.live
	next.Borrowed = false
	next.Confirmed = l.now
	own := slices.IndexFunc(l.file.variants, l.isOwn)
	if own >= 0 && !l.file.variants[own].superseded {
		next.completeFrom(&l.file.variants[own])
	}
	l.doubtEmptyLists(&next)
	next.namesFolder = folder.in(&next.Catalogue)
	l.live.namesFolder = next.namesFolder

	if complete && !next.doubted {
		l.drawEvidence(format1)
		next.earlyTools = l.live.earlyTools
	}
	l.put(next, own)
}

// isOwn reports whether a stored variant is the one that the live answer takes the place of.
func (l *lesson) isOwn(v variant) bool {
	return v.origin == l.live.origin && (v.Roots == "" || v.Roots == l.roots())
}

// roots returns those that the server has been given, or else those that it would be given.
func (l *lesson) roots() string {
	switch {
	case l.live.Roots != "":
		return l.live.Roots
	case isChosen(l.query.Roots):
		return l.query.Roots
	}
	return OwnFolder
}

// completeFrom fills in what the live server has not said from what it said before.
func (v *variant) completeFrom(old *variant) {
	if !v.Complete() && old.Complete() {
		v.Confirmed = old.Confirmed
		v.doubted = old.doubted
		v.outdated = old.outdated
		v.earlyTools = old.earlyTools
	}
	if v.Roots == "" {
		v.Roots = old.Roots
	}
	if v.Handshake == nil && old.Refusal != nil {
		v.Handshake = old.Handshake // It is the handshake that was translated for a client that stays modern.
	}
	for list := range mcp.Lists {
		if !v.knows(list) {
			v.Lists[list] = old.Lists[list]
		}
	}
}

// doubtEmptyLists keeps the tools or prompts that an empty list would replace. The server may
// have had a passing fault, so it takes two sessions in a row to believe it.
func (l *lesson) doubtEmptyLists(next *variant) {
	candidates := nearest(l.file.variants, l.live.origin, l.query)
	i := slices.IndexFunc(candidates, func(c candidate) bool { return c.gap.lines&^acrossClients == 0 && !c.superseded })
	if i < 0 {
		return
	}
	before := candidates[i]
	if before.doubted && !l.session.doubting || before.gap.lines.has(l.file.evidence.differed) {
		return
	}
	for _, list := range []mcp.List{mcp.Tools, mcp.Prompts} {
		live := l.live.Lists[list]
		if live.Known() && !live.hasItems(list) && before.Lists[list].hasItems(list) {
			next.Lists[list] = before.Lists[list]
			next.doubted = true
			l.session.doubting = true
		}
	}
}

// drawEvidence compares the live answer with each stored one.
func (l *lesson) drawEvidence(format1 []variant) {
	e := &l.file.evidence
	tools := l.toolsDigest(&l.live)
	if l.now.Before(l.session.settles) {
		*e = e.without(l.session.provisional)
	} else {
		l.session.settles = l.now.Add(settleTime)
		l.session.firstTools = tools
	}
	if tools != l.session.firstTools {
		l.live.earlyTools = l.session.firstTools
	}
	before := e.without(evidence{})

	var differing []candidate
	for _, c := range slices.Concat(l.peers(l.file.variants), l.peers(format1)) {
		switch l.compare(&l.live.Catalogue, &c.Catalogue) {
		case sameAnswer:
			c.outdated = false
			l.reinstate(c)
			e.noteAgreement(&l.live, c.variant, c.gap)
		case otherAnswer:
			if !c.superseded && !l.missesLateTools(c.variant) {
				differing = append(differing, c)
			}
		case undecided:
		}
	}
	l.markOutdated(differing)
	// The narrowest gap tells most clearly what made the difference, and may explain the wider ones.
	slices.SortStableFunc(differing, func(a, b candidate) int { return a.gap.lines.count() - b.gap.lines.count() })
	for _, c := range differing {
		if !c.outdated {
			e.noteDifference(&l.live, c.variant, c.gap, l.query.Client)
		}
	}
	l.session.provisional = e.without(before)
}

// missesLateTools reports whether the live answer differs from a stored one only because the server
// is stopped before it has registered all its tools. That is no evidence either way.
func (l *lesson) missesLateTools(stored *variant) bool {
	return l.brief && stored.earlyTools == l.toolsDigest(&l.live) && stored.instructions() == l.live.instructions()
}

func (l *lesson) toolsDigest(v *variant) string {
	return shortDigest(l.digest(v.Lists[mcp.Tools], mcp.Tools))
}

// peers returns the variants whose answers can be compared with the live one.
func (l *lesson) peers(variants []variant) []candidate {
	var peers []candidate
	for i := range variants {
		v := &variants[i]
		// An old file of the folder's own does not say which program and client it was learned with.
		isTelling := !v.doubted && (!v.format1 || v.kind == emptyFolder)
		if isTelling && v.era == l.live.era && v.sharesAccountAndRoots(l.live.origin, l.roots()) {
			peers = append(peers, candidate{v, v.gapTo(l.live.origin, l.roots())})
		}
	}
	return peers
}

// reinstate takes back the superseding of a variant that holds the very answer that superseded it.
// Otherwise warming a server in one project would leave the others cold.
func (l *lesson) reinstate(c candidate) {
	if c.superseded && l.supersedes.Equal(l.file.superseded) && !c.gap.lines.has(l.file.evidence.differed) {
		c.superseded = false
		for list := range mcp.Lists {
			if list.ByURI() && !c.Lists[list].Same(l.live.Lists[list], list) {
				c.Lists[list] = Answer{}
			}
		}
	}
}

// markOutdated notices that the server has changed by itself. Every variant with its former
// answer is then in doubt, and its difference from the live one must not be blamed on a line.
func (l *lesson) markOutdated(differing []candidate) {
	for _, former := range differing {
		upgraded := !former.gap.lines.has(acrossPrograms) && !sameRelease(&l.live.Catalogue, &former.Catalogue)
		if former.gap.lines != 0 && !upgraded {
			continue
		}
		for _, c := range differing {
			if l.compare(&former.Catalogue, &c.Catalogue) != otherAnswer {
				c.outdated = true
			}
		}
	}
}

// put makes next the newest variant, in place of the one at index own if that is not negative.
func (l *lesson) put(next variant, own int) {
	if own >= 0 {
		old := &l.file.variants[own]
		unchanged := sameBytes(&old.Catalogue, &next.Catalogue) && old.doubted == next.doubted && !old.superseded
		isRecent := next.Confirmed.Sub(old.Confirmed).Abs() < confirmEvery && !old.Confirmed.Before(l.supersedes)
		if unchanged && isRecent {
			return
		}
		l.file.variants = slices.Delete(l.file.variants, own, own+1)
	}
	l.file.variants = slices.Insert(l.file.variants, 0, next)
}
