package profile

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Timeouts returns the ceilings that are safe to write into an entry of this server. One that is
// zero must stay as it is; kept says why, where a ceiling was measured and is held back.
func (s *Server) Timeouts(e config.Entry) (start, call time.Duration, kept []string) {
	// The longest limits now in force. A call timeout of zero is none, or none that is known.
	startNow, callNow := e.StartTimeout(), e.CallTimeout()
	if e.Shim != nil {
		callNow = max(callNow, e.Shim.CallTimeout)
		if key, _ := e.TimeoutKeys(); key.Key == "" || key.Unconfirmed {
			startNow = e.Shim.WithDefaults().StartTimeout
		}
	}
	keep := func(ceiling *time.Duration, boundary, why string) {
		*ceiling, kept = 0, append(kept, "the "+boundary+" timeout stays: "+why)
	}
	switch start = s.startCeiling(); {
	case start == 0:
	case s.Connect.Hangs+s.List.Hangs > 0:
		keep(&start, "start", "a start hung, so the worst is not known")
	case s.Launcher != "" && start < startNow:
		keep(&start, "start", "it would be lowered, and "+s.Launcher+" may one day spend longer on an update")
	}
	call = s.Call.Ceiling()
	if _, key := e.TimeoutKeys(); call > 0 && e.Shim != nil && key.Key != "" && !key.Unconfirmed {
		// The client's clock also runs while the shim holds a call for a server that is starting.
		call = server.Ceiling(s.Connect.worst() + s.List.worst() + s.Call.worst())
	}
	switch {
	case call == 0:
	case s.Call.Hangs > 0:
		keep(&call, "call", "a call hung, so the worst is not known")
	case s.ToolsMeasured < s.Tools && (callNow == 0 || call < callNow):
		keep(&call, "call", "it would be lowered with "+text.Count(s.Tools-s.ToolsMeasured, "tool")+" unmeasured")
	}
	return start, call, kept
}
