package catalog

import (
	"cmp"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/state"
)

const maxVariants = 8

// Learn stores what the live server said, unless a session like this one would be served just that.
// What live lacks stays as it was.
func (s *Store) Learn(q Query, live Catalogue) error {
	s.Load()
	s.mu.Lock()
	next, changed := s.merge(q, live)
	name := s.fileName(s.Anywhere)
	s.mu.Unlock()
	if !changed {
		return nil
	}
	if _, err := s.Home.Make(folder); err != nil {
		return err
	}
	// Without the lock a write is still whole; it may only drop another session's variant.
	unlock := state.LockIfPossible(s.Home.Path(folder+".lock"), time.Second)
	defer unlock()

	f := readFile(s.Home.Path(folder, name))
	f.ensureSalt()
	next.env = newFingerprint(f.salt, s.Server.Env)
	f.put(next)
	return s.Home.Write(folder, name, f.encode())
}

// DropRefusal forgets that the server refused server/discover, because it has now been seen to answer.
func (s *Store) DropRefusal(q Query) error { return s.Learn(q, Catalogue{}) }

func (s *Store) merge(q Query, live Catalogue) (next variant, changed bool) {
	stored := s.find(q)
	if stored == nil {
		stored = &variant{}
	}
	era, before := q.Opening.Era, stored
	if earlier := s.learned[era]; earlier != nil {
		before = earlier
	}
	next = variant{Catalogue: live, era: era, asked: q.Opening.Version(), capabilities: capabilitiesOf(q.Opening)}
	if next.Roots = cmp.Or(live.Roots, before.Roots); s.Anywhere {
		next.Roots = ""
	}
	if live.Opening == nil && before.Refusal != nil && live.Refusal != nil {
		next.Opening = before.Opening
	}
	for list := range mcp.Lists {
		switch {
		case !live.Lists[list].Known():
			if next.Opening != nil {
				next.Lists[list] = before.Lists[list]
			}
		case list <= mcp.Prompts && !stored.doubted &&
			len(live.Lists[list].Items(list)) == 0 && len(before.Lists[list].Items(list)) > 0:
			// It may be a passing fault, so an empty list must be seen in two sessions running.
			next.Lists[list], next.doubted = before.Lists[list], true
		}
	}
	if !live.Lists[mcp.Tools].Known() {
		next.doubted = before.doubted
	}
	if s.learned == nil {
		s.learned = map[mcp.Era]*variant{}
	}
	changed = next.differs(before)
	kept := next
	s.learned[era] = &kept
	return next, changed
}

func (v *variant) differs(old *variant) bool {
	if !v.Opening.Equal(old.Opening) || (v.Refusal == nil) != (old.Refusal == nil) ||
		v.doubted != old.doubted || v.Roots != "" && v.Roots != old.Roots {
		return true
	}
	for list := range mcp.Lists {
		if a, b := v.Lists[list], old.Lists[list]; a.Known() != b.Known() || !a.Same(b, list) {
			return true
		}
	}
	return false
}

// put makes v the newest variant, in place of any that was learned in the same circumstances.
func (f *file) put(v variant) {
	alike := func(old variant) bool {
		return old.era == v.era && old.asked == v.asked && old.capabilities == v.capabilities &&
			old.env.settings == v.env.settings && (old.Roots == v.Roots || old.Roots == "")
	}
	f.variants = slices.DeleteFunc(f.variants, func(old variant) bool {
		disproved := v.era == mcp.Modern && v.Refusal == nil && old.Refusal != nil
		return alike(old) && old.env == v.env || disproved
	})
	if len(f.variants) >= maxVariants {
		// Noise must not crowd out another setting's catalogue, or the other era's.
		evicted := len(f.variants) - 1
		for i, old := range f.variants {
			if alike(old) {
				evicted = i
			}
		}
		if last := f.variants[evicted]; last.era != v.era && f.count(last.era) == 1 {
			evicted--
		}
		f.variants = slices.Delete(f.variants, evicted, evicted+1)
	}
	if v.Opening != nil || v.Refusal != nil {
		f.variants = slices.Insert(f.variants, 0, v)
	}
}

func (f *file) count(era mcp.Era) (n int) {
	for _, v := range f.variants {
		if v.era == era {
			n++
		}
	}
	return n
}
