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

// The one thing that the keeper stores is how each entry's last client introduced itself,
// so that a process which is prepared ahead of time will fit that client.
const (
	openingVersion = 1
	openingLife    = 90 * 24 * time.Hour
)

type storedOpening struct {
	Version      int           `json:"version"`
	Protocol     string        `json:"protocol"`
	Capabilities jsonrpc.Value `json:"capabilities"`
	Client       jsonrpc.Value `json:"client"`
}

func openingFile(s server.Spec) string { return s.ID() + ".json" }

// remember may fail in silence, which costs a prepared process its fit at worst.
func remember(h state.Dir, r launchSpec) {
	if r.Opening.Client() == ownName {
		return
	}
	name := openingFile(r.server())
	data, _ := json.Marshal(storedOpening{openingVersion, r.Opening.Version(), r.Opening.Capabilities(), r.Opening.ClientInfo()})
	if old, _ := os.ReadFile(h.Path(folder, name)); bytes.Equal(old, data) {
		_ = os.Chtimes(h.Path(folder, name), time.Time{}, time.Now())
	} else {
		_ = h.Write(folder, name, data)
	}
}

func recall(h state.Dir, s server.Spec) (handshake.Request, bool) {
	var stored storedOpening
	data, _ := os.ReadFile(h.Path(folder, openingFile(s)))
	if json.Unmarshal(data, &stored) != nil || stored.Version != openingVersion {
		return handshake.Request{}, false
	}
	return handshake.NewRequest(stored.Protocol, stored.Capabilities, stored.Client), true
}

func forgetOldOpenings(h state.Dir) {
	files, _ := os.ReadDir(h.Path(folder))
	for _, file := range files {
		if info, err := file.Info(); err == nil && filepath.Ext(file.Name()) == ".json" && time.Since(info.ModTime()) > openingLife {
			_ = os.Remove(h.Path(folder, file.Name()))
		}
	}
}
