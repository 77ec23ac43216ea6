package keeper

import (
	"cmp"
	"context"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// A Job holds the servers that `preheat wait` has checked, until the job's own sessions take them.
// It speaks the keeper's protocol on a socket of its own, which shims find in [server.JobSocket].
// They report every start and end of those servers, so the Job knows which were lost.
//
// Check the servers through [Job.Wrap], call [Job.Hold] for those to keep, close their links, run
// the job, and call [Job.Finish].
type Job struct {
	home    state.Dir
	socket  *net.UnixListener
	path    string
	ignores func(variable string) bool

	mu       sync.Mutex
	servers  []*jobServer
	sessions int // that are connected now
}

// A jobServer is one of the servers that a job needs. The Job's lock guards it.
type jobServer struct {
	spec server.Spec
	link *checkLink // of the check

	// The process is not read while it is held. Its pipes keep what it says.
	held         snapshot
	pipes        *proc.Handover // nil unless it is held
	conversation *conversation

	outcome      JobOutcome
	crashes      int
	failedStarts int  // in a row
	restarting   bool // A session has come for it since its last failure.
}

// A JobOutcome is what became of one server during a job.
type JobOutcome struct {
	Server string
	Held   bool   // Its process was kept for the job.
	Asked  bool   // A session of the job has come for the server.
	Misfit string // why that session could not have the process, if it could not
	Cause  string // of its last failure, unless it has been ready since
	Lost   bool   // Its session has given it up. With a Cause alone, only another start can tell.
}

// NewJob listens in dir, which only this user may enter. A session may take a process whose
// environment differs from its own in the variables that ignores accepts.
func NewJob(home state.Dir, dir string, ignores func(variable string) bool) (*Job, error) {
	path := filepath.Join(dir, "job"+socketSuffix)
	socket, err := state.ListenSocket(path)
	if err != nil {
		return nil, err
	}
	j := &Job{home: home, socket: socket, path: path, ignores: ignores}
	go accept(socket, func(c *conn) { go j.serve(c) })
	return j, nil
}

// Socket returns the value of [server.JobSocket] for the job.
func (j *Job) Socket() string { return j.path }

// Wrap returns a dialer whose process can be kept for the job when its link is closed.
func (j *Job) Wrap(s server.Spec, dial transport.Dialer) transport.Dialer {
	needed := &jobServer{spec: s, outcome: JobOutcome{Server: s.Name}}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.servers = append(j.servers, needed)
	return func(ctx context.Context, first handshake.Request) (transport.Link, error) {
		link, err := dial(ctx, first)
		own, isOwn := link.(*ownLink)
		if !isOwn {
			return link, err
		}
		j.mu.Lock()
		defer j.mu.Unlock()
		needed.link = newCheckLink(own)
		return needed.link, nil
	}
}

// Hold has the process of the named server kept when its link is closed. Unless the job is sure to
// take it, the job may start a second one. So then one that holds a port or a lock is not kept.
func (j *Job) Hold(name string, sureToBeTaken bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	i := slices.IndexFunc(j.servers, func(s *jobServer) bool { return s.spec.Name == name })
	if i < 0 || j.servers[i].link == nil || !passesPipes {
		return
	}
	s := j.servers[i]
	if !sureToBeTaken {
		held, err := proc.Holds(s.link.PID())
		if err != nil || held.Port || held.Lock {
			return
		}
	}
	s.held = j.takeSnapshot(newLaunchSpec(s.spec, handshake.Request{}))
	s.link.keep(func(pipes *proc.Handover, c *conversation) {
		j.mu.Lock()
		defer j.mu.Unlock()
		s.pipes = pipes
		s.conversation = c
		s.outcome.Held = true
	})
}

// takeSnapshot leaves PATH out, since jobs add to it freely. Which program it finds is still compared.
func (j *Job) takeSnapshot(spec launchSpec) snapshot {
	taken := takeSnapshot(spec, j.home)
	maps.DeleteFunc(taken.settings, func(name, _ string) bool { return name == "PATH" || j.ignores(name) })
	return taken
}

// serve answers one dial of a session of the job, and follows that session's process.
func (j *Job) serve(c *conn) {
	defer c.close()
	r, err := read[request](context.Background(), c, stopTimeout)
	if err != nil || r.Version != protocolVersion || r.Op != opTake {
		return
	}
	c.say(note{Kind: noteHeard})
	j.countSession(1)
	defer j.countSession(-1)

	s, pipes, misfit := j.claim(j.takeSnapshot(r.Spec))
	switch {
	case pipes == nil:
		c.say(note{Kind: noteDone})
	case misfit != "":
		c.whileBusy(func(context.Context) { endHeld(pipes) })
		c.say(note{Kind: noteDone})
	default:
		c.grant(pipes, s.conversation)
	}
	if s == nil {
		c.listenForNotes(func(note) {})
		return
	}
	j.follow(c, s)
}

// countSession changes the number of connected sessions, and returns it.
func (j *Job) countSession(change int) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.sessions += change
	return j.sessions
}

// claim returns the needed server that a session has come for, or nil, and its process if that is
// still held. The process must be ended if there is a misfit.
func (j *Job) claim(wanted snapshot) (s *jobServer, pipes *proc.Handover, misfit string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	s = j.find(wanted)
	if s == nil {
		return nil, nil, ""
	}
	s.outcome.Asked = true
	s.restarting = true
	if s.pipes == nil {
		return s, nil, ""
	}
	pipes = s.pipes
	s.pipes = nil
	s.outcome.Misfit = s.misfit(wanted)
	return s, pipes, s.outcome.Misfit
}

// find goes by the name, or else by the command and the environment, since a shim may have had to
// make its name up.
func (j *Job) find(wanted snapshot) *jobServer {
	session := wanted.server()
	var sameCommand []*jobServer
	for _, s := range j.servers {
		if s.spec.Name == session.Name {
			return s
		}
		if slices.Equal(s.spec.Command, session.Command) {
			sameCommand = append(sameCommand, s)
		}
	}
	for _, s := range sameCommand {
		if maps.Equal(j.takeSnapshot(newLaunchSpec(s.spec, handshake.Request{})).settings, wanted.settings) {
			return s
		}
	}
	return nil
}

// misfit says why the held process cannot serve a session, or returns "".
func (s *jobServer) misfit(wanted snapshot) string {
	if !slices.Equal(s.spec.Command, wanted.server().Command) {
		return "the job runs it with another command"
	}
	if !os.SameFile(s.held.folder, wanted.folder) {
		return "the job runs it in another folder"
	}
	wanted.Dir = s.held.Dir
	if why := s.held.staleness(wanted); why != "" {
		return why
	}
	if proc.Memory(s.link.PID()) == 0 {
		return "it had ended by then"
	}
	if !coversClient(s.conversation.accepted().Handshake, wanted.Handshake) {
		return "the job's client has another protocol version or more capabilities"
	}
	return ""
}

// coversClient reports whether a server that was told one handshake can serve a client with another.
// It can if it knows of all that the client offers, and speaks a version that is not too new for it.
func coversClient(told, client handshake.Request) bool {
	if told.Era == mcp.Modern {
		return true // Each request of that era says all this anew.
	}
	for _, method := range []string{mcp.ListRoots, mcp.Sample, mcp.Elicit} {
		capability := mcp.Lookup(method).Capability
		if client.Capabilities().Get(capability).Present() && !told.Capabilities().Get(capability).Present() {
			return false
		}
	}
	return told.Version() <= client.Version()
}

// endHeld returns once a held process is gone. Its guardian ends it when the descriptors close.
func endHeld(pipes *proc.Handover) {
	pipes.Close()
	awaitGone(pipes.PID)
}

// follow keeps a server's outcome up to date, until the session's process has ended.
func (j *Job) follow(c *conn, s *jobServer) {
	var accepted, explained bool
	c.listenForNotes(func(n note) {
		j.mu.Lock()
		defer j.mu.Unlock()
		switch n.Kind {
		case noteAccepted:
			accepted = true
			s.outcome.Cause = ""
			s.failedStarts = 0
		case noteEnded:
			explained = true
			s.noteEnd(n.End, accepted)
		case noteLeaving:
			explained = true
		default:
		}
	})
	j.mu.Lock()
	defer j.mu.Unlock()
	if !accepted && !explained {
		s.noteEnd(ending{How: cmp.Or(s.outcome.Cause, "did not answer when it was started")}, false)
	}
}

func (s *jobServer) noteEnd(end ending, wasReady bool) {
	if wasReady && end.isVoluntary() {
		return // The next call starts it again.
	}
	s.outcome.Cause = end.How
	if end.Output != "" {
		s.outcome.Cause += server.OutputMark + end.Output
	}
	s.restarting = false
	if wasReady {
		s.crashes++
	} else {
		s.failedStarts++
	}
}

// Finish ends the processes that the job has not taken, and returns what became of each server.
// It also reports whether the job has left a session running.
func (j *Job) Finish() (outcomes []JobOutcome, leftSessions bool) {
	// A client does not always wait for its shims, which have yet to tell how their servers ended.
	deadline := time.Now().Add(answerTimeout)
	for j.countSession(0) > 0 && time.Now().Before(deadline) {
		time.Sleep(10 * time.Millisecond)
	}
	_ = j.socket.Close()
	_ = os.Remove(j.path)
	j.mu.Lock()
	defer j.mu.Unlock()
	var ending sync.WaitGroup
	for _, s := range j.servers {
		if pipes := s.pipes; pipes != nil {
			s.pipes = nil
			if proc.Memory(pipes.PID) == 0 {
				s.outcome.Cause = "ended while it waited for the job"
			}
			ending.Go(func() { endHeld(pipes) })
		}
		// A session tries a failed start once more, and does not restart a server that keeps crashing.
		s.outcome.Lost = s.outcome.Cause != "" && (s.failedStarts >= 2 || s.crashes >= 2 && s.failedStarts == 0 && !s.restarting)
		outcomes = append(outcomes, s.outcome)
	}
	ending.Wait()
	return outcomes, j.sessions > 0
}
