package upstream

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/auto"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/proxy/turn"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A Config is what it takes to run one server. Meter, Turn and Auto may be nil.
type Config struct {
	Server  server.Spec
	Dial    transport.Dialer
	Store   *catalog.Store
	Journal *journal.Journal
	Secrets *secret.Set
	Meter   server.Meter
	Clients mcp.Clients
	Turn    *turn.Turn    // lets a server that has been called boot before the others
	Auto    *auto.Chooser // decides whether the boot waits for the first call

	// Checking is for a run that is to find out about the server rather than serve a client:
	// nothing is answered from the catalogue, and a failed start is final.
	Checking bool
}

// A Role is an upstream's place in its session.
type Role struct {
	// Member means one of a gateway's servers, which offers no stand-in tool of its own.
	Member bool
	// Optional means that the client never waits for a first start.
	Optional bool
	// Pooled means that many clients share the session, so that a legacy server takes no calls unless it is to pass as modern.
	Pooled bool
	// BootDelay is how long a boot that nobody waits for is put off, so that the catalogue gets the
	// processors first. Starting a process costs more than all that comes before the first list.
	BootDelay time.Duration
	// Names returns all that a glob may call a tool, its own name first. It may be nil.
	Names func(tool string) []string
}

// A Client takes what an upstream has to say. Only Flush may block, and none may call back.
type Client interface {
	jsonrpc.Sink
	// FlushSoon is Flush for a goroutine that must not wait for the client.
	FlushSoon()
	// Changed is told of each new status.
	Changed(server.Status)
}

// A FatalError is a failed start that the client must see as it would without preheat, by the end
// of the connection. It unwraps to what the link said.
type FatalError struct {
	err  error
	text string
}

func (e *FatalError) Error() string { return e.text }
func (e *FatalError) Unwrap() error { return e.err }
