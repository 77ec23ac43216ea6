package launcher

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

const (
	// askInterval is how long an answer of the registry, or its silence, is good for.
	askInterval = time.Hour
	// askLimit bounds a question to the registry, and updateLimit a whole update.
	askLimit    = 15 * time.Second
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
		// npx is about to fetch the package itself, unless a tag names a copy that is on disk already.
		return v.request.selector == byTag && len(v.versionsOutsideCaches()) > 0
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
	newest, err := v.locate(anyCopy)
	return err == nil && !v.serves(newest) && v.store.isOlder(triedPrefix+v.server.ID(), askInterval)
}

func anyCopy(installation) bool { return true }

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
	current := Find(u.Server, u.Home)
	c := current.choose()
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
	identity, err = u.adopt(ctx, v, current)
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
	entries, _ := os.ReadDir(home.Path(storeFolder)) // where there is no store, nothing runs
	var stopped []store
	for _, entry := range entries {
		s := store{home: home, key: entry.Name()}
		if os.Remove(s.path(runningFile)) == nil {
			stopped = append(stopped, s)
		}
	}
	for _, s := range stopped {
		unlock := state.LockIfPossible(s.path(updateLock), 5*time.Second)
		unlock()
	}
}

// fetch asks the registry, and installs the package anew if the answer names a version that is not on disk.
func (u Update) fetch(ctx context.Context, v *invocation) error {
	err := v.store.touch(askedFile)
	if err != nil {
		return err
	}
	v.prune()
	now, err := u.ask(ctx, v)
	if err != nil {
		return fmt.Errorf("could not ask the registry for %s: %w", v.request.written, err)
	}
	// npm may pick another version than the registry names, for this Node or for its age.
	// The same answer then leads to the same pick, unless the age of versions counts.
	now.Picked = now.Version
	if before := v.store.lastAnswer(); now.Version == before.Version && !v.settings.isOn("min-release-age") {
		now.Picked = before.Picked
	}
	isOutside := v.request.selector == byTag && slices.Contains(v.versionsOutsideCaches(), now.Version)
	if v.newestVersion() != now.Picked && !isOutside {
		err = u.install(ctx, v)
		if err != nil {
			return fmt.Errorf("could not install %s@%s: %w", v.request.name, now.Version, err)
		}
		now.Picked = v.newestVersion()
	}
	now.Time = time.Now()
	return v.store.saveAnswer(now)
}

// newestVersion returns the version that was fetched last, or "".
func (v *invocation) newestVersion() string {
	fetched := v.fetched()
	if len(fetched) == 0 {
		return ""
	}
	return fetched[0].manifest.version()
}

// ask returns the highest version that the registry names for the request.
func (u Update) ask(ctx context.Context, v *invocation) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	output, err := u.npm(ctx, v, "view", "--fetch-retries=0", "--json", "--", v.request.written, "version", "dist.tarball")
	if err != nil {
		return answer{}, err
	}
	if !jsonrpc.Valid(output) {
		return answer{}, errors.New("no version matches")
	}
	matches := []jsonrpc.Value{output}
	if matches[0].IsArray() {
		matches = slices.Collect(matches[0].Items())
	}
	var highest answer
	for _, match := range matches {
		if version := match.Get("version").Text(); compareVersions(version, highest.Version) > 0 {
			highest = answer{Version: version, ArchiveHost: host(match.Get("dist.tarball").Text())}
		}
	}
	if highest.Version == "" {
		return answer{}, errors.New("no version matches")
	}
	return highest, nil
}

// install has npx itself fetch the package, into a cache of its own, so that scripts and settings apply as they would.
func (u Update) install(ctx context.Context, v *invocation) error {
	folder, err := os.MkdirTemp(v.store.path(""), copyPrefix)
	if err != nil {
		return err
	}
	// With npm's downloads at hand, only what has changed is fetched.
	downloads := filepath.Join(folder, "_cacache")
	if usual := filepath.Join(v.settings.get("cache"), "_cacache"); exists(usual) {
		_ = os.Symlink(usual, downloads)
	}
	_, err = u.npm(ctx, v, "exec", "--yes", "--cache="+folder, "--package="+v.request.written, "--call=exit 0")
	_ = os.RemoveAll(downloads)
	installed := v.fetchedInto(folder).manifest
	if err != nil || !installed.Present() || installed.version() == v.newestVersion() {
		return errors.Join(err, os.RemoveAll(folder))
	}
	_ = os.RemoveAll(v.store.path(compiledFolder)) // it is of the old version, and Node never prunes it
	return os.WriteFile(filepath.Join(folder, wholeFile), nil, 0o600)
}

// prune removes the copies that are unfinished, or older than the two newest.
func (v *invocation) prune() {
	var stored []string
	for _, found := range v.fetched() {
		if found.folder != "" {
			stored = append(stored, found.folder)
		}
	}
	for _, folder := range v.store.allFolders() {
		if !slices.Contains(stored[:min(len(stored), 2)], folder) {
			v.store.remove(folder)
		}
	}
}

// adopt lets the newest copy serve the entry, if its catalogue can be learned.
func (u Update) adopt(ctx context.Context, v *invocation, current *Program) (identity string, err error) {
	newest := v.choose(anyCopy)
	if newest.unlock != nil {
		defer newest.unlock()
	}
	if newest.err != nil || v.serves(newest.found) {
		return "", nil
	}
	identity = newest.found.identity()
	err = v.store.touch(triedPrefix + v.server.ID())
	if err != nil {
		return "", err
	}
	err = u.Learn(ctx, &Program{server: u.Server, home: u.Home, choice: newest, onlyInstalled: true})
	// If the version in use cannot start either, as when a session holds its port, the new one is not to blame.
	current.onlyInstalled = true
	if err != nil && (u.Learn(ctx, current) == nil || ctx.Err() != nil) {
		return "", fmt.Errorf("%s does not start, so %s stays in use: %w", identity, current.Identity(), err)
	}
	return identity, os.WriteFile(v.servesFile(newest.found), nil, 0o600)
}

// npm runs one of npm's commands in the server's folder and environment, and returns its output.
func (u Update) npm(ctx context.Context, v *invocation, command string, args ...string) ([]byte, error) {
	argv := []string{v.npm.script("npm"), command}
	for name, value := range v.line.flags {
		if name != "package" {
			argv = append(argv, "--"+name+"="+value)
		}
	}
	argv = append(argv, "--prefer-online", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error", "--logs-max=0")
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, v.npm.node, append(argv, args...)...)
	cmd.Dir = v.dir
	cmd.Env = v.env
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	err := runTree(cmd, u.Background)
	if ctx.Err() != nil {
		return nil, errors.New("npm was stopped before it had finished")
	}
	if err != nil {
		first, _, _ := strings.Cut(strings.TrimSpace(stderr.String()), "\n")
		return nil, fmt.Errorf("%w (%s)", err, first)
	}
	return bytes.TrimSpace(stdout.Bytes()), nil
}
