package keeper

import (
	"errors"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A connection to the keeper's Unix socket serves one request. The caller sends a [request], and
// the keeper acknowledges it at once. From then on both sides send [note] values. Each of these is
// the params of a JSON-RPC notification of ownMethod, so a server's messages can be relayed between
// them. A process changes hands as file descriptors, which are sent with the note that announces it.
//
// Keepers and sessions of other versions must still understand each other's Version, Built, opStop,
// noteHeard, noteRetired, noteDone and noteEnded.
const (
	ownMethod       = "preheat/keeper"
	protocolVersion = 2
)

const (
	// answerTimeout is how long a keeper may take to acknowledge a request, which costs it nothing.
	answerTimeout = 2 * time.Second
	// dialTimeout replaces it for a session whose boot waits.
	dialTimeout = 500 * time.Millisecond
	// silentKeeperTimeout replaces that once a session has waited in vain.
	silentKeeperTimeout = 20 * time.Millisecond

	// busyEvery is how often a keeper that is still acting on a request says so.
	busyEvery = time.Second
	// busyTimeout is how long it may say nothing meanwhile.
	busyTimeout = 4 * time.Second
	// stopTimeout is how long it may take to end a stubborn process, which it does in silence.
	stopTimeout = 15 * time.Second
)

// A request opens a connection.
type request struct {
	Version int
	Built   time.Time // when the caller's binary was written
	Op      op
	Spec    launchSpec `json:",omitzero"`

	Overlapping bool   `json:",omitzero"` // for opTake and opAttend: see [Client]
	Name        string `json:",omitzero"` // for opStop
	Why         string `json:",omitzero"` // for opClear
}

type op string

const (
	// opTake asks for the spare, or for a boot that another session left. The session then reports
	// on its process, and the keeper boots the next spare when the connection ends.
	opTake op = "take"
	// opAttend is opTake for a session that has already started a process of its own.
	opAttend op = "attend"
	// opResume asks only for a boot that another session left, and the answer ends the connection.
	opResume op = "resume"
	// opFinish hands the keeper a boot to finish, with a noteProcess.
	opFinish op = "finish"
	// opJoin asks for the shared process, whose messages are then relayed.
	opJoin op = "join"
	// opPrepare has a process booted, and is answered when that is ready.
	opPrepare op = "prepare"
	// opClear drops the processes of the entry that no session uses.
	opClear op = "clear"
	// opStop ends kept processes by name.
	opStop op = "stop"
)

// A note is anything else that either side has to say. Its kind tells which fields are set.
type note struct {
	Kind         noteKind
	PID          int               `json:",omitzero"`
	Conversation *conversation     `json:",omitzero"`
	Relayed      bool              `json:",omitzero"`
	End          ending            `json:",omitzero"`
	Handshake    handshake.Request `json:",omitzero"`
	Stopped      []Stopped         `json:",omitzero"`
}

type noteKind string

// What either side says.
const (
	// noteProcess grants the process PID. One that changes hands comes with its Conversation,
	// and with its descriptors unless it is Relayed.
	noteProcess noteKind = "process"
	// noteEnded says that the process is gone, and gives the End.
	noteEnded noteKind = "ended"
	// noteRefused says that the process has refused a handshake.
	noteRefused noteKind = "refused"
)

// What the keeper says.
const (
	noteHeard   noteKind = "heard"   // It has the request.
	noteRetired noteKind = "retired" // It has made way for a newer keeper instead.
	noteBusy    noteKind = "busy"    // It is still acting on the request.
	noteDone    noteKind = "done"    // It has done so, and grants no process.
	noteAlive   noteKind = "alive"   // A relayed server that is still starting has printed something.
	notePong    noteKind = "pong"    // This answers notePing.
)

// What a session says.
const (
	noteRunning   noteKind = "running"   // It has started the process PID by itself.
	noteHandshake noteKind = "handshake" // It has sent its process this initialize Handshake.
	noteAccepted  noteKind = "accepted"  // Its process has accepted a handshake.
	noteLeaving   noteKind = "leaving"   // The session ends while its process is still booting.
	noteFinishing noteKind = "finishing" // Its process goes on without it, to finish its boot or to serve a job.
	noteHung      noteKind = "hung"      // The shared process has not answered it in time.
	notePing      noteKind = "ping"      // It has calls open, and wants to know that the keeper runs.
)

// An ending is why a link ended, in a form that crosses the socket.
type ending struct {
	How      string
	Exit     *transport.ExitError `json:",omitzero"`
	Shortcut bool                 `json:",omitzero"` // It is also a [transport.ErrShortcutFailed].
	Hung     bool                 `json:",omitzero"`
	Output   string               `json:",omitzero"` // the last lines that the server printed
}

func endingOf(err error, output string) ending {
	exit, _ := errors.AsType[*transport.ExitError](err)
	return ending{
		How:      err.Error(),
		Exit:     exit,
		Shortcut: errors.Is(err, transport.ErrShortcutFailed),
		Hung:     errors.Is(err, transport.ErrHung),
		Output:   output,
	}
}

func (e ending) isVoluntary() bool { return e.Exit != nil && e.Exit.Voluntary() }

func (e ending) err() error {
	rebuilt := &relayedError{how: e.How}
	if e.Exit != nil {
		rebuilt.kinds = append(rebuilt.kinds, e.Exit)
	}
	if e.Shortcut {
		rebuilt.kinds = append(rebuilt.kinds, transport.ErrShortcutFailed)
	}
	if e.Hung {
		rebuilt.kinds = append(rebuilt.kinds, transport.ErrHung)
	}
	return rebuilt
}

// A relayedError has the words of an error on the other side, and wraps what that wrapped.
type relayedError struct {
	how   string
	kinds []error
}

func (e *relayedError) Error() string   { return e.how }
func (e *relayedError) Unwrap() []error { return e.kinds }
