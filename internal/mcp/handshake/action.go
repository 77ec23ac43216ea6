package handshake

import "github.com/preheat-mcp/preheat/internal/jsonrpc"

// A Phase is how far one process has come with its handshake.
type Phase uint8

// The phases.
const (
	NoProcess Phase = iota
	Asking          // the server has yet to answer
	Refused         // the server is legacy, and the modern client has yet to say what it will do
	Answered        // the server has answered, and the client has yet to move on
	Done
)

// A Step is one of the requests that a negotiation can send.
type Step uint8

// The steps. A caller that relays for a client must translate from a fallback on.
const (
	Probe          Step = iota + 1 // server/discover, to a server of unknown era
	Initialize                     // a legacy client's own request
	ModernFallback                 // server/discover for a legacy client, after initialize was refused
	LegacyFallback                 // initialize for a client that stays modern
)

// An Action is something that the caller of a [Negotiation] must do. Do them in order.
// After one that ends the process there is no other.
type Action struct {
	Kind    ActionKind
	Step    Step
	Request Request
	Reply   jsonrpc.Message
	Err     error
}

// An ActionKind says what to do, and which fields of the [Action] are set.
type ActionKind uint8

// The kinds of action.
const (
	// Send has Request sent to the server. Report the reply to [Negotiation.Answered], with Step.
	Send ActionKind = iota + 1
	// StartTimer asks for [Negotiation.TimedOut] after [DiscoverTimeout], in place of any earlier timer.
	StartTimer
	// SaveRefusal means that [Negotiation.Refusal] is now what the live server says, and worth storing.
	SaveRefusal
	// AnswerProbe has Reply sent to a client that still waits for its server/discover.
	AnswerProbe
	// Accept means that Reply is the server's result. Step is the fallback that got it, or 0.
	Accept
	// Finish ends the handshake. A legacy server is now due notifications/initialized.
	Finish

	// Restart has the process replaced, which is no failure.
	Restart
	// Stop has the process ended until the client's next request.
	Stop
	// Reset is Stop for a client that must begin again with another handshake.
	Reset
	// Fail has the process ended over Err. Reply is the error that the server gave.
	Fail
)
