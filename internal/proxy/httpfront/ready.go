package httpfront

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

// A probe is the query of /readyz.
type probe struct {
	need     []string
	deadline server.Duration
	partial  bool // a server that is known to be broken does not fail it
}

func parseProbe(query url.Values) (probe, error) {
	p := probe{partial: query.Has("partial")}
	for name := range strings.SplitSeq(strings.Join(query["need"], ","), ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			p.need = append(p.need, name)
		}
	}
	if !query.Has("deadline") {
		return p, nil
	}
	if err := p.deadline.Set(query.Get("deadline")); err != nil {
		return p, fmt.Errorf("deadline: %w", err)
	}
	return p, nil
}

// passes reports whether a replica with this result should be sent requests.
func (p probe) passes(result server.Result) bool {
	if len(result.Missing) == 0 {
		return true
	}
	stillStarting := slices.ContainsFunc(result.Missing, func(m server.Missing) bool { return m.State == server.Starting })
	return p.partial && len(result.Ready) > 0 && !stillStarting
}

// serveReady says whether the needed servers are ready. A load balancer that has no token gets the verdict alone.
func (f *Front) serveReady(w http.ResponseWriter, r *http.Request, trusted bool) {
	w.Header().Set("Cache-Control", "no-store")
	p, err := parseProbe(r.URL.Query())
	if err != nil {
		writeText(w, http.StatusBadRequest, err.Error())
		return
	}
	session, _ := f.pool.peek()
	names, err := session.Needed(p.need)
	if err != nil && !trusted {
		// An error would tell a stranger which names exist, so the probe counts as naming none.
		p.need = nil
		names, err = session.Needed(nil)
	}
	if err != nil {
		writeText(w, http.StatusBadRequest, err.Error())
		return
	}

	result := f.awaitReady(r.Context(), p, names)
	status := http.StatusOK
	draining := f.draining.Err() != nil
	if draining {
		result = stopping(result)
	}
	if draining || !p.passes(result) {
		status = http.StatusServiceUnavailable
	}
	lastIfDraining(f.draining, w)
	if !trusted {
		writeText(w, status, http.StatusText(status))
		return
	}
	body, _ := json.Marshal(result) // It holds only strings and a finite number.
	writeJSON(w, status, append(body, '\n'))
}

// awaitReady waits for the pool's servers with these names. A pool at rest is started only if the
// latest start of one of them, in whichever session, did not work.
func (f *Front) awaitReady(ctx context.Context, p probe, names []string) server.Result {
	fromRecord := server.Result{Ready: names, Missing: []server.Missing{}}
	if _, resting := f.pool.peek(); resting && f.starts.allWorked(names) {
		return fromRecord
	}
	session := f.pool.acquire(0)
	if session == nil {
		return stopping(fromRecord)
	}
	defer f.pool.release(session)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(f.draining, cancel)
	defer stop()
	result, _ := session.Await(ctx, p.need, time.Duration(p.deadline)) // The names have been checked.
	if len(result.Missing) == 0 && f.sessions.count() > 0 {
		go f.pool.restIfUnusable()
	}
	return result
}

// stopping returns a result as it stands once preheat is shutting down.
func stopping(result server.Result) server.Result {
	missing := append([]server.Missing{}, result.Missing...)
	for _, name := range result.Ready {
		missing = append(missing, server.Missing{Server: name, State: server.Stopped, Cause: "preheat is shutting down"})
	}
	return server.Result{Ready: []string{}, Missing: missing, WaitedMS: result.WaitedMS}
}

// A startRecord knows whether each server's latest start worked, in whichever session that was.
type startRecord struct {
	mu     sync.Mutex
	worked map[string]bool
}

func (s *startRecord) note(status server.Status) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch status.State {
	case server.Ready:
		s.worked[status.Server] = !status.StandIn
	case server.Stuck, server.Failed, server.NeedsLogin:
		s.worked[status.Server] = false
	default:
	}
}

func (s *startRecord) allWorked(names []string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !slices.ContainsFunc(names, func(name string) bool { return !s.worked[name] })
}
