// Package lifecycle holds the rules of a server's life: which state may follow which, and when a
// server that has ended is started again. It has no goroutine, lock or I/O.
package lifecycle

import (
	"fmt"
	"slices"

	"github.com/preheat-mcp/preheat/internal/server"
)

// An Event is something that changes a server's state.
type Event string

// The events.
const (
	Start       Event = "start"        // a process is started, and that is no failure
	BecomeReady Event = "become ready" // the server has answered
	GoQuiet     Event = "go quiet"     // a start shows no sign of work
	Resume      Event = "resume"       // it shows one again
	Rest        Event = "rest"         // the process ends, until a call needs one
	Retry       Event = "retry"        // another start follows a failure
	GiveUp      Event = "give up"      // no start follows a failure, until a call asks for one
	NeedLogin   Event = "need a login" // a remote server wants the user to sign in
	Close       Event = "close"        // the session ends
)

// A move is one legal change of state.
type move struct {
	event Event
	from  []server.State
	to    server.State
}

// running are the states in which there may be a process.
var running = []server.State{server.Starting, server.Stuck, server.Restarting, server.Ready}

var moves = []move{
	{Start, []server.State{server.Idle, server.Starting, server.Stuck, server.Ready, server.Failed, server.NeedsLogin}, server.Starting},
	{Start, []server.State{server.Restarting}, server.Restarting},
	{BecomeReady, []server.State{server.Starting, server.Stuck, server.Restarting}, server.Ready},
	{GoQuiet, []server.State{server.Starting, server.Restarting}, server.Stuck},
	{Resume, []server.State{server.Stuck}, server.Starting},
	{Rest, running, server.Idle},
	{Retry, running, server.Restarting},
	{Retry, []server.State{server.Failed, server.NeedsLogin}, server.Restarting},
	{GiveUp, running, server.Failed},
	{NeedLogin, running, server.NeedsLogin},
	{Close, running, server.Stopped},
	{Close, []server.State{server.Idle, server.Failed, server.NeedsLogin}, server.Stopped},
}

// Next returns the state that follows an event. If the move is not legal, it returns from and an error.
func Next(from server.State, event Event) (server.State, error) {
	for _, m := range moves {
		if m.event == event && slices.Contains(m.from, from) {
			return m.to, nil
		}
	}
	return from, fmt.Errorf("a server that is %s cannot %s", from, event)
}
