package profile

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Timeouts returns the ceilings that are safe to write into an entry of this server. One that is
// zero must stay as it is; kept says why, where there is a ceiling and it is held back.
func (s *Server) Timeouts(e config.Entry) (start, call time.Duration, kept []string) {
	start, objection := s.startTimeout(e)
	if objection != "" {
		kept = append(kept, "the start timeout stays: "+objection)
	}
	call, objection = s.callTimeout(e)
	if objection != "" {
		kept = append(kept, "the call timeout stays: "+objection)
	}
	return start, call, kept
}

func (s *Server) startTimeout(e config.Entry) (timeout time.Duration, objection string) {
	present := e.StartTimeout()
	key, _ := e.TimeoutKeys()
	if e.Shim != nil && (key.Key == "" || key.Unconfirmed) {
		present = e.Shim.WithDefaults().StartTimeout
	}
	timeout = s.startCeiling()
	switch {
	case timeout == 0:
		return 0, ""
	case s.Connect.Hangs+s.List.Hangs > 0:
		return 0, "a start hung, so the worst is not known"
	case s.Launcher != "" && timeout < present:
		return 0, "it would be lowered, and " + s.Launcher + " may one day spend longer on an update"
	}
	return timeout, ""
}

func (s *Server) callTimeout(e config.Entry) (timeout time.Duration, objection string) {
	timeout = s.callCeiling()
	if timeout == 0 {
		return 0, ""
	}
	present := e.CallTimeout() // zero is no limit, or none that is known
	if e.Shim != nil {
		present = max(present, e.Shim.CallTimeout)
		_, key := e.TimeoutKeys()
		if key.Key != "" && !key.Unconfirmed {
			// The client's clock also runs while the shim holds a call for a server that is starting.
			timeout = server.Ceiling(s.worstStart() + s.worstCall())
		}
	}
	lowers := present == 0 || timeout < present
	switch {
	case s.Call != nil && s.Call.Hangs > 0:
		return 0, "a call hung, so the worst is not known"
	case lowers && s.ToolsMeasured == 0:
		return 0, "it would be lowered on the strength of recorded calls alone"
	case lowers && s.ToolsMeasured < s.Tools:
		return 0, "it would be lowered with " + text.Count(s.Tools-s.ToolsMeasured, "tool") + " unmeasured"
	}
	return timeout, ""
}
