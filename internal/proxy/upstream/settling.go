package upstream

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
)

// How long calls wait for a new process to settle.
const (
	// rootsLikely is for a request for roots from a server that is known to make one.
	rootsLikely = 500 * time.Millisecond
	// rootsPossible is for one from any other server.
	rootsPossible = 20 * time.Millisecond
	// rootsAnswer is for the client's answer.
	rootsAnswer = 2 * time.Second
	// rootsTakenIn is for the server to act on that answer, which it does not acknowledge.
	rootsTakenIn = 100 * time.Millisecond
)

// settling keeps calls from a process that is ready but has yet to take in the client's roots.
// Such a server denies every path. Without preheat, the model's thinking would have covered the gap.
type settling struct {
	*core
	settled func()

	timer *timer
}

func (s *settling) underWay() bool { return s.timer.running() }

// begin is called when a process has finished its handshake. asksForRoots says whether it did so before.
func (s *settling) begin(asksForRoots bool) {
	request := s.terms.request
	switch {
	case s.underWay() || request.Era != mcp.Legacy || !request.Capabilities().Get("roots").Present():
	case asksForRoots:
		s.wait(rootsLikely)
	default:
		s.wait(rootsPossible)
	}
}

func (s *settling) rootsAsked() { s.wait(rootsAnswer) }
func (s *settling) rootsGiven() { s.wait(rootsTakenIn) }

// wait does nothing once the process has had a call: from then on it is as it would be without preheat.
func (s *settling) wait(d time.Duration) {
	if !s.instance.sentToolCall {
		s.stop()
		s.timer = s.after(d, s.settled)
	}
}

func (s *settling) stop() { s.timer.stop() }
