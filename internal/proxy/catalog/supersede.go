package catalog

import (
	"os"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// Supersede sets aside every variant that has been stored for the servers with this name, or for
// all servers if it is empty. A name does not lead to an entry's file, so it only notes the time,
// and each entry applies that when it is next read.
func Supersede(home state.Dir, name string) error {
	if _, err := home.Make(folder); err != nil {
		return err
	}
	unlock := state.LockIfPossible(home.Path(lockName), lockTimeout)
	defer unlock()
	restarts := readRestarts(home).Set(encodeTime(time.Now()), "restarts", shortDigest(name))
	return home.Write(folder, restartsName(), restarts)
}

// restartsName is a digest, as the names of all files are that the state folder prunes.
func restartsName() string { return server.Digest("restarts") + ".json" }

func readRestarts(home state.Dir) jsonrpc.Value {
	data, err := os.ReadFile(home.Path(folder, restartsName()))
	if err != nil || !jsonrpc.Valid(data) || !jsonrpc.Value(data).Get("restarts").IsObject() {
		return jsonrpc.Value(`{"format":1,"restarts":{}}`)
	}
	return data
}

// lastRestart returns when [Supersede] was last called for a server, or the zero time.
// stored comes from readRestarts.
func lastRestart(stored jsonrpc.Value, name string) time.Time {
	restarts := stored.Get("restarts")
	own := decodeTime(restarts.Get(shortDigest(name)))
	all := decodeTime(restarts.Get(shortDigest("")))
	if all.After(own) {
		return all
	}
	return own
}

// supersede sets aside the variants from before since, unless that has been done.
func (f *file) supersede(since time.Time) {
	now := time.Now()
	// A time in the future means that the clock has been set back, and then it tells nothing.
	isDone := !since.After(f.superseded) && !f.superseded.After(now)
	if since.IsZero() || since.After(now) || isDone {
		return
	}
	f.superseded = since
	for i := range f.variants {
		v := &f.variants[i]
		v.superseded = v.superseded || v.Confirmed.Before(since) || v.Confirmed.After(now)
	}
}
