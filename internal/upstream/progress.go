package upstream

import (
	"fmt"
	"math"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// Progress must rise with every report. Ours rises in steps so small that a server's own values
// are above it, and pass unchanged. Only one that starts at zero has to be lifted.
const stepsPerUnit = 1e6

func nextStep(progress float64) float64 { return math.Round(progress*stepsPerUnit+1) / stepsPerUnit }

func (u *Upstream) reportHolding(c *call) {
	c.progress = nextStep(c.progress)
	u.tell(wire.NewNotification(protocol.Progress, wire.Object(
		wire.F(protocol.MetaProgressToken, c.token),
		wire.F("progress", wire.Float(c.progress)),
		wire.F("message", wire.String(fmt.Sprintf("Waiting for MCP server %q, which is %s", u.Server.Name, u.status.State))))))
}

func (u *Upstream) serverProgress(m wire.Message) {
	if len(u.tracked) > 0 {
		if c := u.tracked[m.Body.Get(protocol.MetaProgressToken).Key()]; c != nil && c.timedOut {
			return
		} else if c != nil {
			m = u.noteProgress(c, m)
		}
	}
	u.client.Send(m)
}

func (u *Upstream) noteProgress(c *call, m wire.Message) wire.Message {
	if c.timeout != nil {
		c.timeout.Reset(u.options.CallTimeout)
	}
	if value, _ := m.Body.Get("progress").Float(); c.progress > 0 && value <= c.progress {
		c.progress = nextStep(c.progress)
		m.Body = m.Body.Set(wire.Float(c.progress), "progress")
	}
	return m
}
