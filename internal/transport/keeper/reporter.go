package keeper

import "sync"

// A reporter tells the keeper, or a job, what becomes of a session's own process. The connection may
// have to be made first, and the session does not wait for that. A nil reporter tells nobody.
type reporter struct {
	connected chan struct{} // closed once conn is final

	mu     sync.Mutex
	conn   *conn
	queued []note
}

// reportOn returns a reporter for a connection that exists.
func reportOn(c *conn) *reporter {
	r := &reporter{connected: make(chan struct{}), conn: c}
	close(r.connected)
	return r
}

// reportWhenConnected runs connect in the background. That returns nil if there is nobody to tell.
// Otherwise reported is called once the notes so far have been sent.
func reportWhenConnected(connect func() *conn, reported func()) *reporter {
	r := &reporter{connected: make(chan struct{})}
	go func() {
		defer close(r.connected)
		c := connect()
		if c == nil {
			return
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.conn = c
		for _, n := range r.queued {
			c.say(n)
		}
		r.queued = nil
		reported()
	}()
	return r
}

func (r *reporter) say(n note) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn == nil {
		r.queued = append(r.queued, n)
		return
	}
	r.conn.say(n)
}

// leave ends the connection, and returns once the other side has acted on that.
func (r *reporter) leave() {
	if r == nil {
		return
	}
	<-r.connected
	if r.conn != nil {
		r.conn.leave()
	}
}
