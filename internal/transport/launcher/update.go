package launcher

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	// askInterval is how long an answer of the registry, or its silence, is good for.
	askInterval = time.Hour
	// updateLimit bounds a whole update.
	updateLimit = 10 * time.Minute
	// backgroundDelay lets the session that began an update boot its servers first.
	backgroundDelay = 2 * time.Second
	// stopPoll is how soon an update notices [StopUpdates].
	stopPoll = 200 * time.Millisecond
)

// UpdateDue reports whether it is time to run an [Update] in the background.
func (p *Program) UpdateDue() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.choose()
	v := c.invocation
	if v == nil || p.home == "" || !v.asksRegistry(c) || state.IsLocked(v.store.path(updateLock)) {
		return false
	}
	return v.store.isOlder(askedFile, askInterval) || v.hasUntried()
}

// asksRegistry reports whether npx would ask the registry, and act on the answer.
func (v *invocation) asksRegistry(c *choice) bool {
	if v.settings.isOn("offline") || v.settings.isOn("prefer-offline") || v.settings.get("yes") == "false" {
		return false
	}
	if errors.Is(c.err, errNotInstalled) {
		// npx is about to fetch the package itself. But only an answer can tell that a copy on disk will do.
		inDoubt := v.request.selector == byTag && len(v.versionsOutsideCaches()) > 0
		return inDoubt || v.fetchedInto(v.settings.get("cache")).follows
	}
	return c.err == nil && c.found.follows
}

// versionsOutsideCaches returns the versions of the project's copy and of the global one.
func (v *invocation) versionsOutsideCaches() []string {
	roots := []string{v.project.root}
	if v.line.bin == "" {
		roots = append(roots, v.settings.globalRoot())
	}
	var versions []string
	for _, root := range roots {
		if installed := v.installedIn(root, "").manifest; installed.Present() {
			versions = append(versions, installed.version())
		}
	}
	return versions
}

// hasUntried reports whether a newer version is installed that this entry has not tried lately.
func (v *invocation) hasUntried() bool {
	return v.hasNewer() && v.store.isOlder(triedPrefix+v.server.ID(), askInterval)
}

// An Update has npm look for the version that npx would run now, and install it beside the one in use.
// The new version serves the entry's new sessions once Learn has succeeded with it.
type Update struct {
	Server server.Spec
	Home   state.Dir

	// Background is for an update that nobody waits for. It asks the registry only if that is due,
	// at low priority, and gives way to another update of the same package.
	Background bool

	// Learn starts a program, stores its catalogue and stops it again.
	Learn func(context.Context, *Program) error
}

// Run carries the update out. It returns the identity of the new version, or "" if there is none.
// After an error, sessions go on with the version that they had.
func (u Update) Run(ctx context.Context) (identity string, err error) {
	current := &Program{server: u.Server, home: u.Home, onlyInstalled: true}
	c := current.choose()
	defer c.release()
	v := c.invocation
	if v == nil {
		return "", nil
	}
	if !v.asksRegistry(c) {
		if errors.Is(c.err, errNotInstalled) && !u.Background {
			_ = v.store.touch(askedFile) // npx is about to ask, and the next session need not
		}
		return "", nil
	}
	ctx, end, err := u.begin(ctx, v.store)
	if u.Background && errors.Is(err, state.ErrLocked) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer end()
	if u.Background {
		select {
		case <-time.After(backgroundDelay):
		case <-ctx.Done():
			return "", nil
		}
	}
	var fetchErr error
	if !u.Background || v.store.isOlder(askedFile, askInterval) {
		fetchErr = u.fetch(ctx, v)
	}
	if ctx.Err() == nil && v.hasNewer() {
		identity, err = u.adopt(ctx, v, current)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return "", nil // it was stopped, perhaps because the state folder has gone
	}
	return identity, errors.Join(fetchErr, err)
}

// begin makes this the package's only update, and returns a context that ends with [StopUpdates].
func (u Update) begin(ctx context.Context, s store) (_ context.Context, end func(), err error) {
	_, err = u.Home.Make(s.folder())
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, updateLimit)
	var unlock func()
	if u.Background {
		unlock, err = state.TryLock(s.path(updateLock))
	} else {
		unlock, err = state.Lock(ctx, s.path(updateLock))
	}
	if err != nil {
		cancel()
		return nil, nil, err
	}
	_ = s.touch(runningFile) // if that fails, the update ends as if it had been stopped
	go func() {
		defer cancel()
		for exists(s.path(runningFile)) && ctx.Err() == nil {
			time.Sleep(stopPoll)
		}
	}()
	return ctx, func() {
		cancel()
		_ = os.Remove(s.path(runningFile))
		unlock()
	}, nil
}

// StopUpdates ends the updates that run in a state folder, and waits some seconds until they have.
func StopUpdates(home state.Dir) {
	var stopped []store
	for _, s := range stores(home) {
		err := os.Remove(s.path(runningFile))
		if err == nil {
			stopped = append(stopped, s)
		}
	}
	for _, s := range stopped {
		unlock := state.LockIfPossible(s.path(updateLock), 5*time.Second)
		unlock()
	}
}

// adopt lets the newest copy serve the entry, if its catalogue can be learned. Where a trial could
// harm a running server, the copy serves without one, as it would under npx.
func (u Update) adopt(ctx context.Context, v *invocation, current *Program) (identity string, err error) {
	candidate := v.choose(newest)
	defer candidate.release()
	identity = candidate.found.identity()
	err = v.store.touch(triedPrefix + v.server.ID())
	if err != nil {
		return "", err
	}
	if u.mustRunAlone(ctx, v) {
		return identity, v.serve(candidate.found)
	}
	err = u.Learn(ctx, &Program{server: u.Server, home: u.Home, choice: candidate, onlyInstalled: true})
	// If the version in use cannot start either, as when a session holds its port, the new one is not to blame.
	if err != nil && (u.Learn(ctx, current) == nil || ctx.Err() != nil) {
		return "", fmt.Errorf("%s does not start, so %s stays in use: %w", identity, current.Identity(), err)
	}
	return identity, v.serve(candidate.found)
}
