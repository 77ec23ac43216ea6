package keeper

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A silentServer notes what it is asked, and has a call in flight until a given time.
type silentServer struct {
	busyUntil time.Time

	mu    sync.Mutex
	asked []string
}

func (*silentServer) Opened() bool { return true }
func (s *silentServer) Busy() bool { return time.Now().Before(s.busyUntil) }

func (s *silentServer) Request(method string, _ jsonrpc.Value) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked = append(s.asked, method)
}

func (s *silentServer) requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.asked)
}

func watchSilentServer(sessions int, busyFor time.Duration) (w *watchdog, s *silentServer, life context.Context) {
	s = &silentServer{busyUntil: time.Now().Add(busyFor)}
	life, end := context.WithCancelCause(context.Background())
	return &watchdog{mux: s, giveUp: end, ended: life.Done(), sessions: sessions}, s, life
}

func TestHowLongASharedProcessMayBeSilent(t *testing.T) {
	check := func(w *watchdog) { w.check() }
	join := func(w *watchdog) { w.admit(context.Background()) }
	for name, c := range map[string]struct {
		sessions int
		busyFor  time.Duration
		reason   func(*watchdog)
		want     time.Duration
	}{
		"with no session":                    {0, 0, check, silenceUnused},
		"with an idle session":               {1, 0, check, silenceInUse},
		"while another waits to join":        {1, 0, join, silenceJoining},
		"only after a call in flight":        {1, time.Hour + checkStep/2, check, time.Hour + silenceInUse},
		"after a call timeout, even if busy": {1, time.Hour, (*watchdog).confirm, silenceCondemned},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, s, life := watchSilentServer(c.sessions, c.busyFor)
				began := time.Now()
				c.reason(w)
				<-life.Done()
				if took := time.Since(began); took != c.want || !errors.Is(context.Cause(life), transport.ErrHung) {
					t.Errorf("it %v after %v, want after %v", context.Cause(life), took, c.want)
				}
				if !slices.Equal(s.requests(), []string{"ping", "tools/list"}) {
					t.Errorf("it was asked %v", s.requests())
				}
			})
		})
	}
}

func TestAnyAnswerClearsASharedProcess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, _, life := watchSilentServer(0, 0)
		time.AfterFunc(silenceCondemned/2, w.heard)
		w.confirm()
		time.AfterFunc(silenceUnused/2, w.heard)
		admitted := w.admit(t.Context())
		time.Sleep(time.Hour)
		if !admitted || life.Err() != nil {
			t.Errorf("admitted: %v; its end: %v", admitted, context.Cause(life))
		}
	})
}

func TestSessionJoinsAtOnceBehindAnothersCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, s, _ := watchSilentServer(1, time.Hour)
		began := time.Now()
		admitted := w.admit(t.Context())
		if !admitted || time.Since(began) != 0 || s.requests() != nil {
			t.Errorf("admitted: %v, after %v and the requests %v", admitted, time.Since(began), s.requests())
		}
	})
}
