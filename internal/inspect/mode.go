package inspect

import (
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	// A model takes about this long to make its first call, which hides a shorter start.
	hiddenStart = time.Second
	largeServer = 100 << 20
)

// SuggestMode returns the start mode that suits a local server with this start time and memory,
// and a sentence on what it gains and costs.
func SuggestMode(ready time.Duration, memory int64) (mode server.StartMode, why string) {
	wait := text.Duration(ready)
	size := text.Bytes(memory)
	switch {
	case ready >= hiddenStart:
		why = fmt.Sprintf("--start spare would save an early call up to %s, and keep %s in use between sessions", wait, size)
		if memory >= largeServer {
			why += "; so would --start shared, once for all sessions, if the server keeps no state per client"
		}
		return server.Spare, why
	case memory >= largeServer:
		return server.Lazy, fmt.Sprintf("--start lazy would save %s in each session that never calls it, and make the first call wait %s", size, wait)
	}
	return server.Fresh, fmt.Sprintf("--start fresh suits it: it is ready in %s and costs %s a session", wait, size)
}
