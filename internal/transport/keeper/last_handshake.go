package keeper

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// The keeper stores how each entry's last client introduced itself, so that a process which is
// prepared ahead of time will fit that client.
const (
	storedVersion = 1
	storedSuffix  = ".json"
	// fileLife is how long the files of an entry that is not used are kept.
	fileLife = 90 * 24 * time.Hour
)

type storedHandshake struct {
	Version      int           `json:"version"`
	Protocol     string        `json:"protocol"`
	Capabilities jsonrpc.Value `json:"capabilities"`
	Client       jsonrpc.Value `json:"client"`
}

// storeHandshake may fail in silence, which costs a prepared process its fit at worst.
func storeHandshake(home state.Dir, spec launchSpec) {
	sent := spec.Handshake
	// A keeper whose state folder was deleted must not bring it back.
	if sent.Client() == ownName || stat(home.Path(folder)) == nil {
		return
	}
	name := spec.server().ID() + storedSuffix
	data, _ := json.Marshal(storedHandshake{storedVersion, sent.Version(), sent.Capabilities(), sent.ClientInfo()})
	old, _ := os.ReadFile(home.Path(folder, name))
	if bytes.Equal(old, data) {
		_ = os.Chtimes(home.Path(folder, name), time.Time{}, time.Now())
	} else {
		_ = home.Write(folder, name, data)
	}
}

func loadHandshake(home state.Dir, s server.Spec) (request handshake.Request, known bool) {
	stored := state.ReadJSON[storedHandshake](home.Path(folder, s.ID()+storedSuffix))
	if stored.Version != storedVersion {
		return request, false
	}
	return handshake.NewRequest(stored.Protocol, stored.Capabilities, stored.Client), true
}

// pruneFiles removes the stored handshakes and the marks of entries that are no longer used.
func pruneFiles(home state.Dir) {
	files, _ := os.ReadDir(home.Path(folder))
	for _, file := range files {
		suffix := filepath.Ext(file.Name())
		info, err := file.Info()
		if err == nil && (suffix == storedSuffix || suffix == interruptedSuffix) && time.Since(info.ModTime()) > fileLife {
			_ = os.Remove(home.Path(folder, file.Name()))
		}
	}
}
