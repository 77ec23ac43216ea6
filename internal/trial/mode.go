package trial

import (
	"fmt"
	"time"

	"github.com/preheat-mcp/preheat/internal/spec"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	// A model takes about this long to make its first call, which hides a shorter start.
	hiddenStart = time.Second
	largeServer = 100 << 20
)

// SuggestMode returns the start mode that suits a local server with this start time and memory,
// and a sentence on what it gains and costs.
func SuggestMode(ready time.Duration, memory int64) (mode spec.StartMode, why string) {
	wait, size := text.Duration(ready), text.Bytes(memory)
	switch {
	case ready >= hiddenStart:
		why = fmt.Sprintf("--start spare saves an early first call a wait of up to %s, and costs %s between sessions", wait, size)
		if memory >= largeServer {
			why += "; if the server keeps no state per client, --start shared does the same and costs that once for all sessions"
		}
		return spec.Spare, why
	case memory >= largeServer:
		return spec.Lazy, fmt.Sprintf("--start lazy saves %s in each session that never calls it, and makes the first call wait %s", size, wait)
	}
	return spec.Fresh, fmt.Sprintf("--start fresh, the default, suits it: it is ready in %s and costs %s a session", wait, size)
}
