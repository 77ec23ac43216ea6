package keeper

import "slices"

// maxTurns is how many of an entry's sessions are remembered.
const maxHistory = 32

// turns are an entry's latest sessions, oldest first. An entry has one spare only, since two of its
// processes may want the same lock or port, so the keeper has to guess whose turn is next.
type sessionHistory []launchSpec

func (t sessionHistory) with(r launchSpec) sessionHistory {
	if len(t) == maxHistory {
		t = slices.Delete(t, 0, 1)
	}
	return append(t, r)
}

// next expects another session like the last. But if the user has just come over to that folder or
// client, and moved on after one session the time before, it expects the same move.
func (t sessionHistory) next() launchSpec {
	last := len(t) - 1
	if !t.arrives(last) {
		return t[last]
	}
	for i := last - 1; i >= 0; i-- {
		if t.arrives(i) && t[i].alike(t[last]) {
			return t.latestLike(t[i+1])
		}
	}
	return t[last]
}

// arrives reports whether session i is unlike the one before it.
func (t sessionHistory) arrives(i int) bool { return i == 0 || !t[i].alike(t[i-1]) }

// latestLike returns the session like r that has the newest environment.
func (t sessionHistory) latestLike(r launchSpec) launchSpec {
	for _, later := range slices.Backward(t) {
		if later.alike(r) {
			return later
		}
	}
	return r
}

// alike reports whether two sessions are the same client's in the same folder.
func (r launchSpec) alike(other launchSpec) bool {
	return slices.Equal(r.Dir, other.Dir) && r.openedFor(other.Opening) && other.openedFor(r.Opening)
}
