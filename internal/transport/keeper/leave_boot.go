package keeper

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/awake"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// This file is the session's half of finishing a boot that outlives it. finish_boot.go is the keeper's.

const (
	// finishLimit is how long a boot is carried on after its first session has ended.
	finishLimit = 2 * time.Minute
	// bootJitter is a difference in the length of a boot that says nothing about an update.
	bootJitter = 150 * time.Millisecond
	// takenBootSilence is how long a boot that was taken over may do nothing. A client would have waited as long.
	takenBootSilence = 30 * time.Second
	// interruptedSuffix ends the name of the file that marks an entry whose last boot was cut short.
	// It is all that a session looks for, so that an ordinary start does not involve the keeper.
	interruptedSuffix = ".interrupted"
)

// marks returns the names of an entry's two marks. The second goes by the server's name and folder,
// so it still holds after the command has been edited, as it often is when a boot has hung.
func marks(s server.Spec) (ofEntry, ofPlace string) {
	return s.ID() + interruptedSuffix, server.Digest(s.Name, s.Dir) + interruptedSuffix
}

func wasInterrupted(home state.Dir, s server.Spec) bool {
	ofEntry, _ := marks(s)
	return stat(home.Path(folder, ofEntry)) != nil
}

// mayMeetBoot reports whether the keeper may hold a boot that matters to a new process of s.
func mayMeetBoot(home state.Dir, s server.Spec) bool {
	_, ofPlace := marks(s)
	return wasInterrupted(home, s) || stat(home.Path(folder, ofPlace)) != nil
}

// markInterrupted may fail in silence. The next session then starts a process of its own.
func markInterrupted(home state.Dir, s server.Spec) {
	ofEntry, ofPlace := marks(s)
	_ = home.Write(folder, ofEntry, nil)
	_ = home.Write(folder, ofPlace, nil)
}

func clearInterrupted(home state.Dir, s server.Spec) {
	ofEntry, ofPlace := marks(s)
	_ = os.Remove(home.Path(folder, ofEntry))
	_ = os.Remove(home.Path(folder, ofPlace))
}

// leaveBoot decides about a process that is still booting as its session ends. It is handed to the
// keeper if its catalogue is unknown or if it may be installing an update. Otherwise it ends as usual.
func (d *dialer) leaveBoot(link *ownLink, first handshake.Request, catalogueKnown bool) {
	booting := time.Since(link.conversation.Began)
	process, hasPipes := link.processLink.(*proc.Process)
	unfinished, wasLeftBefore := link.bootState()
	if !passesPipes || !hasPipes || !unfinished || catalogueKnown && !wasLeftBefore && booting < bootJitter {
		return
	}
	worthFinishing := !catalogueKnown || wasLeftBefore || d.mayBeUpdating(booting)
	markInterrupted(d.client.Home, d.server)
	if !worthFinishing {
		return
	}
	// The keeper would take the process for one of the new code, and store its catalogue as that code's.
	if takeSnapshot(newLaunchSpec(d.server, first), d.client.Home).changedSince(link.conversation.Began) {
		d.journal.Eventf("the boot ends with the session, since its program has changed meanwhile")
		return
	}
	err := d.handToKeeper(link, process, first)
	if err != nil {
		d.journal.Eventf("the boot ends with the session, since the keeper could not take it: %v", err)
	}
}

// mayBeUpdating reports whether a boot is slower than any on record, or the second in a row to be cut short.
func (d *dialer) mayBeUpdating(booting time.Duration) bool {
	starts := d.journal.Starts()
	return len(starts) > 0 && booting > slices.Max(starts)+bootJitter || wasInterrupted(d.client.Home, d.server)
}

// bootState reports whether there is a boot that may still be finished, and whether an earlier session left it.
func (l *ownLink) bootState() (unfinished, wasLeftBefore bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.conversation
	wasLeftBefore = !c.Deadline.IsZero()
	tooLate := wasLeftBefore && time.Now().After(c.Deadline)
	return l.isBooting() && !tooLate, wasLeftBefore
}

// isBooting expects l.mu.
func (l *ownLink) isBooting() bool {
	c := l.conversation
	owesAnswer := len(c.handshakes()) > 0 && (c.accepted() == nil || c.owesReply(mcp.KindList))
	return owesAnswer && !l.used && !l.ended
}

// watchTakenBoot gives up a boot that an earlier session left and that does nothing, once it cannot
// be an install. The user may have mended what it waits for, and a new process would find that out.
func (l *ownLink) watchTakenBoot() {
	before := l.Vitals()
	awake.AfterFunc(takenBootSilence, func() {
		l.mu.Lock()
		booting := l.isBooting()
		mayInstall := !l.conversation.Installed && time.Now().Before(l.conversation.Deadline)
		l.mu.Unlock()
		switch {
		case !booting:
		case mayInstall || l.Vitals() != before:
			l.watchTakenBoot()
		default:
			l.GiveUp(fmt.Errorf("%w in the boot that an earlier session left: it did nothing for %s",
				transport.ErrHung, text.Duration(takenBootSilence)))
		}
	})
}

// handToKeeper asks the keeper first, so that without one the process can still end in good order.
func (d *dialer) handToKeeper(link *ownLink, process *proc.Process, first handshake.Request) error {
	ctx := context.Background()
	c, err := d.client.requestOrStart(ctx, request{Op: opFinish, Spec: newLaunchSpec(d.server, first)})
	if err != nil {
		return err
	}
	defer c.close()
	link.end()
	pipes, err := process.Release()
	if err != nil {
		return fmt.Errorf("it %w", err)
	}
	defer pipes.Close()
	// Nothing else uses the conversation any more, since the link neither sends nor receives.
	conversation := link.conversation
	if conversation.Deadline.IsZero() {
		conversation.Deadline = time.Now().Add(finishLimit)
	}
	conversation.Installed = conversation.Installed || process.Shortcut
	link.reporter.say(note{Kind: noteFinishing})
	err = c.sendProcess(pipes, conversation)
	if err == nil {
		_, err = c.await(ctx, busyTimeout)
	}
	return err
}
