package auto

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	// recordFolder is where start times are kept too, and is pruned with them.
	recordFolder  = "history"
	recordVersion = 1

	// forgetAfter is how long a sign counts that has not been seen again. The server may have been updated.
	forgetAfter = 30 * 24 * time.Hour
	// renewAfter is how old a note may get before it is written again.
	renewAfter = 24 * time.Hour
)

// A sign is something that was seen of a running server. The values are stored.
type sign string

const (
	looked      sign = "looked" // Its processes could be looked into.
	sawNothing  sign = "opaque" // They could not.
	sawClient   sign = "elsewhere"
	sawMessage  sign = "message"
	sawListener sign = "port"
	sawWork     sign = "work"
)

// sightings are when each sign was last seen of an entry, in any project.
type sightings struct {
	Version int                `json:"version"`
	Seen    map[sign]time.Time `json:"seen"`
}

// obstacle returns why the server must not be deferred, or "".
func (s sightings) obstacle(now time.Time) reason {
	seen := func(what sign) bool { return now.Sub(s.Seen[what]) < forgetAfter }
	switch {
	case seen(sawMessage):
		return sendsUnasked
	case seen(sawListener):
		return listens
	case seen(sawWork):
		return keepsWorking
	case seen(sawClient):
		return contained
	case seen(sawNothing):
		return opaque
	case !seen(looked):
		return unobserved
	}
	return ""
}

// A record is the file of an entry's sightings.
type record struct {
	home state.Dir
	name string
}

func recordOf(home state.Dir, s server.Spec) record { return record{home, s.ID() + ".auto"} }

func (r record) read() sightings {
	stored := state.ReadJSON[sightings](r.home.Path(recordFolder, r.name))
	if stored.Version != recordVersion || stored.Seen == nil {
		return sightings{Version: recordVersion, Seen: map[sign]time.Time{}}
	}
	return stored
}

// note records a sign. A state folder that cannot be written has no sessions on record either, so
// nothing is deferred for want of the note, and the journal has warned of that folder.
func (r record) note(what sign) {
	if time.Since(r.read().Seen[what]).Abs() < renewAfter {
		return
	}
	_ = r.home.Change(recordFolder, func(string) error {
		all := r.read()
		all.Seen[what] = time.Now()
		return state.WriteJSON(r.home, recordFolder, r.name, all)
	})
}
