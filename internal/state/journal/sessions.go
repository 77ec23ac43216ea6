package journal

import (
	"cmp"
	"slices"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	// unusedSessions is how many sessions in a row must go without a server for it to count as unused.
	unusedSessions = 3
	// maxSessions leaves room for those, beside the sessions that are still running.
	maxSessions = 32
)

// A sessionsFile has an entry's latest sessions in one project, oldest first.
type sessionsFile struct {
	Version  int          `json:"version"`
	Sessions []sessionUse `json:"sessions"`
}

type sessionUse struct {
	Session string `json:"session"`
	Used    bool   `json:"used,omitempty"`
	Ended   bool   `json:"ended,omitempty"` // a session that was killed never says so
}

// SetProject names the project that this session belongs to. Without it, that is the server's folder.
func (h *history) SetProject(project string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.project = project
}

// UnusedLately reports whether the project's last three sessions all went without using the server.
// A session that is still running may use it yet, so it counts only once it has. It reads the disk.
func (h *history) UnusedLately() bool {
	unused := 0
	for _, session := range slices.Backward(readSessions(h.home, h.sessionsName())) {
		if session.Used {
			return false
		}
		if session.Ended || !isRunning(h.home, session.Session) {
			unused++
		}
		if unused == unusedSessions {
			return true
		}
	}
	return false
}

// setUse has this session filed under its project.
func (h *history) setUse(use sessionUse) {
	use.Session = h.session
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pending.session = &use
	h.flusher.schedule(eventually)
}

func (h *history) sessionsName() string {
	h.mu.Lock()
	project := cmp.Or(h.project, h.server.Dir)
	h.mu.Unlock()
	return server.Digest(h.entry(), project) + ".sessions"
}

func readSessions(home state.Dir, name string) []sessionUse {
	stored := state.ReadJSON[sessionsFile](home.Path(historyFolder, name))
	if stored.Version != formatVersion {
		return nil
	}
	return stored.Sessions
}

// writeSession makes use the newest of the project's sessions.
func (h *history) writeSession(use *sessionUse) error {
	if use == nil {
		return nil
	}
	name := h.sessionsName()
	return h.home.Change(historyFolder, func(string) error {
		sessions := slices.DeleteFunc(readSessions(h.home, name), func(s sessionUse) bool { return s.Session == use.Session })
		sessions = lastOf(append(sessions, *use), maxSessions)
		return state.WriteJSON(h.home, historyFolder, name, sessionsFile{formatVersion, sessions})
	})
}
