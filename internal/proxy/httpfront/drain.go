package httpfront

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	idleWait   = time.Second // how long a drain waits for idle connections to be used a last time
	errorsWait = time.Second // how long the errors for unfinished requests may take to leave
)

// drain stops without losing a request. [http.Server.Shutdown] alone would hang up on a proxy that
// is just sending one, which the proxy could not then retry. So connections are first ended by
// their next reply, and only those that stay quiet are cut.
func (f *Front) drain(server *http.Server, l net.Listener, open *connections, abandon func()) {
	ctx, cancel := context.WithTimeout(context.Background(), f.config.Drain)
	defer cancel()
	f.beginDrain()
	stopAccepting(l)
	select {
	case <-open.none():
	case <-time.After(idleWait):
	case <-ctx.Done():
	}
	_ = server.Shutdown(ctx) // Whatever is still open fails with its session.
	f.close()
	abandon()
	select {
	case <-open.none():
	case <-time.After(errorsWait):
	}
	_ = server.Close()
}

// connections counts a server's open connections.
type connections struct {
	mu    sync.Mutex
	count int
	gone  chan struct{} // closed when count returns to zero
}

func (c *connections) track(_ net.Conn, state http.ConnState) {
	if state != http.StateNew && state != http.StateClosed {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if state == http.StateNew {
		c.count++
		return
	}
	c.count--
	if c.count == 0 && c.gone != nil {
		close(c.gone)
		c.gone = nil
	}
}

func (c *connections) none() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	gone := make(chan struct{})
	if c.count == 0 {
		close(gone)
	} else {
		c.gone = gone
	}
	return gone
}
