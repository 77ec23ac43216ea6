package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/coverage"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport/launcher"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// checkEntry looks at what is written, and reports whether it yields a server to start.
func (t *target) checkEntry(unresolved error) bool {
	blocked := t.entry.Blocked()
	switch {
	case t.entry.Err != nil:
		t.add(BadConfig, Error, "cannot be used: %v", t.entry.Cause()).fix("fix the entry %s", t.place())
	case blocked != "":
		t.add(Blocked, Error, "is not allowed by %s, and was not started: %s", t.clientName(), blocked).
			fix("remove the entry %s, or ask whoever keeps those rules", t.place())
	case unresolved == nil:
		t.checkShim()
		t.checkTimeoutKeys()
		return true
	case errors.Is(unresolved, config.ErrWebSocket):
		t.add(NotChecked, Info, "was not reached: %v", errors.Unwrap(unresolved)).fix("check it in %s", t.clientName())
	case len(t.entry.Unset()) > 0:
		t.reportUnset(Error, nil)
	case errors.Is(unresolved, config.ErrNeedsEditor):
		t.add(NotChecked, Info, "was not started: %v", errors.Unwrap(unresolved)).fix("check it with the value filled in: preheat doctor -- COMMAND")
	default:
		t.add(BadConfig, Error, "cannot be used: %v", errors.Unwrap(unresolved)).fix("fix the entry %s", t.place())
	}
	return false
}

// unset returns the variables that the entry names in vain.
func (t *target) unset() []string {
	if t.entry == nil {
		return nil
	}
	return t.entry.Unset()
}

func (t *target) reportUnset(severity Severity, evidence []string) {
	names := strings.Join(t.unset(), ", ")
	t.add(UnsetVariable, severity, "uses what is not set here: %s", names).quoting(evidence).
		fix("set %s where %s is started, or change line %d of %s", names, t.clientName(), t.entry.Line(), config.Abbreviate(t.entry.File.Path))
}

func (t *target) checkTimeoutKeys() {
	for _, limit := range t.entry.UnreadableTimeouts() {
		t.add(BadConfig, Warning, "has a %s that is not a number, so %s cannot use it", limit.Key, t.clientName()).
			fix("write it as a number with no unit %s", t.place())
	}
}

// checkShim looks for the preheat that a wrapped entry, or a gateway's, names.
func (t *target) checkShim() {
	var program string
	command, _ := config.Subcommand(t.entry.Argv)
	if t.entry.Shim != nil {
		program = t.entry.Shim.Binary
	} else if command == "serve" {
		program = t.entry.Argv[0]
	}
	if program == "" || strings.ContainsAny(program, "${") || !isFolder(t.spec.Dir) { // the start names a missing folder
		return
	}
	shim := t.spec
	shim.Command = []string{program}
	argv, err := proc.Resolve(shim)
	reinstall := fmt.Sprintf("%s, to point it at this preheat; or %s", t.command("install"), t.command("uninstall"))
	switch {
	case t.coverage.Reason == coverage.BinaryGone && (err == nil || t.entry.Shim.Launcher != ""):
		t.add(ShimMissing, Warning, "runs direct, because the preheat that it was wrapped with has gone").fix("%s", reinstall)
	case err != nil:
		t.add(ShimMissing, Error, "is wrapped with %s, which has gone, so %s cannot start it", program, t.clientName()).fix("%s", reinstall)
	case t.entry.Shim != nil:
		t.checkDesktopPath(shim, argv[0])
	}
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// checkCommand reports whether the server is worth starting.
func (t *target) checkCommand() bool {
	if t.spec.URL != "" {
		return true
	}
	if line := launcher.Read(t.spec.Command); line.Empty() {
		t.add(NoPackage, Error, "runs %s with no package, so no server starts", line.Name).fix("add the server's package to its arguments")
		return false
	}
	if inspect.IsCached(t.spec) {
		t.add(NotChecked, Info, "runs preheat, whose answers may come from its cache").
			fix("check what is behind it: preheat doctor -c FILE, or preheat doctor -- COMMAND")
		return false
	}
	argv, err := proc.Resolve(t.spec)
	if err == nil { // otherwise the start says what is wrong
		t.checkDesktopPath(t.spec, argv[0])
	}
	return true
}

// desktopPath is the PATH that a program gets from the dock or a menu. On Windows it is the user's own.
func desktopPath() string {
	if runtime.GOOS == "darwin" {
		return "/usr/bin:/bin:/usr/sbin:/sbin"
	}
	return "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
}

func (t *target) checkDesktopPath(s server.Spec, found string) {
	if !t.client.Desktop || runtime.GOOS == "windows" || t.entry.SetsVariable("PATH") {
		return
	}
	s.Env = append(slices.Clip(s.Env), "PATH="+desktopPath())
	_, err := proc.Resolve(s)
	if err != nil {
		t.add(NotFound, Warning, "runs %s, which is in this shell's PATH but not in the one that %s may get from the desktop (%s)",
			filepath.Base(found), t.clientName(), desktopPath()).
			fix("give its full path, %s, and add %s to PATH in its env", found, filepath.Dir(found))
	}
}

// checkDuplicates finds the entries that this one hides.
func (t *target) checkDuplicates(all []config.Entry) {
	for _, other := range all {
		isRival := other.Client == t.client && other.Name == t.entry.Name && other.ClientName() == t.name && other.Node != t.entry.Node
		// Entries that merge are meant to lie over one another, and so is the user's over a plugin's.
		if !isRival || t.client.Merges && other.Scope != config.Elsewhere || other.Scope == config.Plugin {
			continue
		}
		if len(config.Effective([]config.Entry{other})) == 0 {
			continue
		}
		t.add(Duplicate, Warning, "is defined twice: line %d of %s (%s scope) hides line %d of %s (%s scope)",
			t.entry.Line(), config.Abbreviate(t.entry.File.Path), t.entry.Scope, other.Line(), config.Abbreviate(other.File.Path), other.Scope).
			fix("remove or rename one of them")
	}
}

func (t *target) checkCoverage() {
	switch {
	case t.entry == nil, slices.ContainsFunc(t.findings, func(f Finding) bool { return f.Code == ShimMissing }):
	case t.fronted() && !t.warm && !t.spec.Required:
		t.add(NotWarm, Warning, "is behind preheat but has no catalogue for this folder, so its next start is as slow as a direct one").
			fix("%s", t.command("warm"))
	case t.coverage.Way == coverage.NotCovered && t.spec.URL == "":
		t.add(NotWrapped, Info, "is not behind preheat: %s", t.coverage.Reason).fix("%s", cmp.Or(t.coverage.Fix, "leave it as it is"))
	}
}
