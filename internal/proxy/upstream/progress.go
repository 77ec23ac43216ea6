package upstream

import (
	"fmt"
	"math"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// Progress must rise with every report. Ours rises in steps so small that a server's own values
// are above it, and pass unchanged. Only one that starts at zero has to be lifted.
const stepsPerUnit = 1e6

func nextStep(progress float64) float64 { return math.Round(progress*stepsPerUnit+1) / stepsPerUnit }

func (u *Upstream) reportHolding(c *call) {
	c.progress = nextStep(c.progress)
	u.tell(jsonrpc.NewNotification(mcp.Progress, jsonrpc.Object(
		jsonrpc.F(mcp.MetaProgressToken, c.token),
		jsonrpc.F("progress", jsonrpc.Float(c.progress)),
		jsonrpc.F("message", jsonrpc.String(fmt.Sprintf("Waiting for MCP server %q, which is %s", u.Server.Name, u.status.State))))))
}

func (u *Upstream) serverProgress(m jsonrpc.Message) {
	if len(u.tracked) > 0 {
		if c := u.tracked[m.Body.Get(mcp.MetaProgressToken).Key()]; c != nil && c.timedOut {
			return
		} else if c != nil {
			m = u.noteProgress(c, m)
		}
	}
	u.client.Send(m)
}

func (u *Upstream) noteProgress(c *call, m jsonrpc.Message) jsonrpc.Message {
	if c.timeout != nil {
		c.timeout.Reset(u.options.CallTimeout)
	}
	if value, _ := m.Body.Get("progress").Float(); c.progress > 0 && value <= c.progress {
		c.progress = nextStep(c.progress)
		m.Body = m.Body.Set(jsonrpc.Float(c.progress), "progress")
	}
	return m
}
