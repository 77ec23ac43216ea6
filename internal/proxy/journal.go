package proxy

import (
	"os"

	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// openJournal opens the journal of a server in a session. Until that is closed, `preheat restart`
// and --watch can restart the server through it.
func (h Host) openJournal(s server.Spec, secrets *secret.Set) *journal.Journal {
	record := journal.Open(h.Home.For(s), s, secrets, h.Stderr)
	record.MeasureMemory(proc.Memory)
	record.SetClientSession(h.clientSession())
	record.AcceptRestarts()
	if len(s.Watch) > 0 && !h.Checking {
		go h.watchFiles(s, record)
	}
	return record
}

// clientSession returns the id of the conversation, if the client that started this process gives one.
func (h Host) clientSession() string {
	for _, client := range h.Clients {
		id := os.Getenv(client.SessionVariable)
		if id != "" {
			return id
		}
	}
	return ""
}
