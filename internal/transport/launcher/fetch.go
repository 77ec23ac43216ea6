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
)

// askTimeout is how long a silent registry is waited for, in npm's own terms.
const askTimeout = "--fetch-timeout=5000"

// fetch asks the registry, and installs the package anew if the answer names a version that is not on disk.
func (u Update) fetch(ctx context.Context, v *invocation) error {
	err := v.store.touch(askedFile)
	if err != nil {
		return err
	}
	v.pruneCopies()
	now, err := u.ask(ctx, v)
	if err != nil {
		return fmt.Errorf("could not ask the registry for %s: %w", v.request.written, err)
	}
	before := v.store.lastAnswer()
	if before.ArchiveHost != now.ArchiveHost { // the copy in npx's cache may turn out to be from this registry
		before.ArchiveHost = now.ArchiveHost
		err = v.store.saveAnswer(before)
		if err != nil {
			return err
		}
	}
	// npm may pick another version than the registry names, for this Node or for its age.
	// The same answer then leads to the same pick, unless the age of versions counts.
	now.Picked = now.Version
	if now.Version == before.Version && !v.settings.isOn("min-release-age") {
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
	output, err := u.npm(ctx, v, "view", "--fetch-retries=0", askTimeout, "--json", "--", v.request.written, "version", "dist.tarball")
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
