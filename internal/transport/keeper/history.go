package keeper

import "slices"

// maxHistory is how many of an entry's sessions are remembered.
const maxHistory = 32

// A sessionHistory is an entry's latest sessions, oldest first. An entry has one spare only, since
// two of its processes may want the same lock or port, so the keeper has to guess who comes next.
type sessionHistory []launchSpec

func (h sessionHistory) with(session launchSpec) sessionHistory {
	if len(h) == maxHistory {
		h = slices.Delete(h, 0, 1)
	}
	return append(h, session)
}

// next expects another session like the last. But if the user has just come over to that folder or
// client, and moved on after one session the time before, it expects the same move.
func (h sessionHistory) next() launchSpec {
	last := len(h) - 1
	if !h.isMove(last) {
		return h[last]
	}
	for i := last - 1; i >= 0; i-- {
		if h.isMove(i) && h[i].isLike(h[last]) {
			return h.latestLike(h[i+1])
		}
	}
	return h[last]
}

// isMove reports whether session i is unlike the one before it.
func (h sessionHistory) isMove(i int) bool { return i == 0 || !h[i].isLike(h[i-1]) }

// latestLike returns the session of the same kind that has the newest environment.
func (h sessionHistory) latestLike(session launchSpec) launchSpec {
	for _, later := range slices.Backward(h) {
		if later.isLike(session) {
			return later
		}
	}
	return session
}

// isLike reports whether two sessions are the same client's in the same folder.
func (l launchSpec) isLike(other launchSpec) bool {
	return slices.Equal(l.Dir, other.Dir) && l.suits(other.Handshake) && other.suits(l.Handshake)
}
