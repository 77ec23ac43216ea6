// Package httpfront serves a gateway over Streamable HTTP, to clients of both protocol eras.
//
// Start with [Listen], [New] and [Front.Serve]. Each legacy client gets a session of its own, and all
// modern requests share one. No header of a client goes further than this package, and no
// client, however slow, holds up another.
package httpfront

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
)

// firstRequestWait is how long a new connection may stay silent. Clients keep connections that they
// have opened and not yet needed for up to 90 s, and cannot retry a POST that meets our hanging up.
const firstRequestWait = 2 * time.Minute

// A Session is a conversation with the servers. It takes what the client sends.
type Session interface {
	jsonrpc.Sink
	Start()
	Needed(names []string) ([]string, error)
	Await(ctx context.Context, names []string, deadline time.Duration) (server.Result, error)
	Statuses() []server.Status
	Close()
}

// An Opener makes a session that sends the servers' messages to out, and each new status to watch.
// A pooled one is for many modern clients.
type Opener func(pooled bool, out jsonrpc.Sink, watch func(server.Status)) Session

// A Config says what a [Front] serves, and to whom.
type Config struct {
	Open  Opener
	Meter *Meter // the one that the sessions report to

	Token string   // that clients must bear; "" lets everyone in
	Hosts []string // the names that may stand in Host and Origin, besides localhost

	MaxSessions int           // legacy ones, at a time
	SessionIdle time.Duration // after which an unused legacy session ends
	Drain       time.Duration // how long open requests may take once Serve is told to stop

	Errors io.Writer // for what net/http has to say
}

// A Front is the handler for /mcp, /healthz, /readyz and /metrics.
type Front struct {
	guard    guard
	pool     *pool
	sessions *sessions
	starts   startRecord
	trimmer  trimmer
	config   Config

	draining   context.Context // ends when Serve is told to stop
	beginDrain context.CancelFunc
}

// New returns a front whose pooled session is already booting.
func New(c Config) *Front {
	f := &Front{guard: newGuard(c.Token, c.Hosts), config: c}
	f.draining, f.beginDrain = context.WithCancel(context.Background())
	f.starts.worked = map[string]bool{}
	f.pool = newPool(f.draining, func(out jsonrpc.Sink) Session { return c.Open(true, out, f.starts.note) })
	f.sessions = newSessions(f.draining, c, func(out jsonrpc.Sink) Session { return c.Open(false, out, f.starts.note) })
	return f
}

// Serve answers on l until ctx ends. Then it lets open requests finish and closes every session.
func (f *Front) Serve(ctx context.Context, l net.Listener) error {
	var open connections
	requests, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	httpServer := &http.Server{
		Handler:           f,
		ReadHeaderTimeout: firstRequestWait,
		ReadTimeout:       5 * time.Minute,
		IdleTimeout:       10 * time.Minute, // This is longer than a proxy's, so that it is the proxy that hangs up.
		MaxHeaderBytes:    64 << 10,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ConnState:         open.track,
		ErrorLog:          log.New(f.config.Errors, "preheat: ", 0),
	}
	failed := make(chan error, 1)
	go func() { failed <- httpServer.Serve(l) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	f.drain(httpServer, l, &open, abandon)
	return err
}

func (f *Front) close() {
	var closing sync.WaitGroup
	closing.Go(f.pool.close)
	closing.Go(f.sessions.close)
	closing.Wait()
}

func (f *Front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	defer f.trimmer.noteRequest()
	if err := f.guard.checkAddress(r); err != nil {
		refuse(w, http.StatusForbidden, nil, err.Error())
		return
	}
	path := r.URL.Path
	trusted := f.guard.trusts(r)
	switch {
	case path == "/healthz":
		writeText(w, http.StatusOK, "ok")
	case path == "/readyz":
		f.serveReady(w, r, trusted)
	case !trusted:
		w.Header().Set("WWW-Authenticate", `Bearer realm="preheat"`)
		refuse(w, http.StatusUnauthorized, nil, `send the gateway's token as "Authorization: Bearer TOKEN"`)
	case path == "/mcp" || path == "/mcp/":
		f.serveMCP(w, r)
	case path == "/metrics":
		f.serveMetrics(w)
	default:
		refuse(w, http.StatusNotFound, nil, "the MCP endpoint is /mcp")
	}
}
