package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// checkEntry looks at what is written, and reports whether it yields a server to start.
func (p *patient) checkEntry(unresolved error) bool {
	switch {
	case p.entry.Err != nil:
		p.add(BadConfig, Error, "cannot be used: %v", p.entry.Cause()).fix("mend the entry %s", p.place())
	case unresolved == nil:
		p.checkShim()
		return true
	case len(p.entry.Unset()) > 0:
		p.reportUnset(Error, nil)
	case errors.Is(unresolved, config.ErrNeedsEditor):
		p.add(NotChecked, Info, "was not started: %v", errors.Unwrap(unresolved)).fix("check it with the value filled in: preheat doctor -- COMMAND")
	default:
		p.add(BadConfig, Error, "cannot be used: %v", errors.Unwrap(unresolved)).fix("mend the entry %s", p.place())
	}
	return false
}

// unset returns the variables that the entry names in vain.
func (p *patient) unset() []string {
	if p.entry == nil {
		return nil
	}
	return p.entry.Unset()
}

func (p *patient) reportUnset(severity Severity, evidence []string) {
	names := strings.Join(p.unset(), ", ")
	p.add(UnsetVariable, severity, "uses what is not set here: %s", names).quoting(evidence).
		fix("set %s where %s is started, or change line %d of %s", names, p.clientName(), p.entry.Line(), config.Abbreviate(p.entry.File.Path))
}

// checkShim looks for the preheat that a wrapped entry, or a gateway's, names.
func (p *patient) checkShim() {
	if command, _ := config.Subcommand(p.entry.Argv); command != "run" && command != "serve" || strings.ContainsAny(p.entry.Argv[0], "${") {
		return
	}
	shim := p.server
	if shim.Command = p.entry.Argv[:1]; !isFolder(shim.Dir) {
		return // checkCommand names that
	}
	if argv, err := proc.Resolve(shim); err != nil {
		p.add(ShimMissing, Error, "is wrapped with %s, which has gone, so %s cannot start it", shim.Command[0], p.clientName()).
			fix("%s, to point it at this preheat; or %s", p.command("install"), p.command("uninstall"))
	} else if !slices.Equal(p.server.Command, p.entry.Argv) {
		p.checkDesktopPath(shim, argv[0])
	}
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// checkCommand reports whether the server is worth starting.
func (p *patient) checkCommand() bool {
	if p.server.URL != "" {
		return true
	}
	if launcher := inspect.LauncherOf(p.server.Command); launcher.Empty() {
		p.add(NoPackage, Error, "runs %s with no package, so no server starts", launcher.Name).fix("add the server's package to its arguments")
		return false
	}
	if inspect.IsCached(p.server) {
		p.add(NotChecked, Info, "runs preheat, whose answers may come from its cache").
			fix("check what is behind it: preheat doctor -c FILE, or preheat doctor -- COMMAND")
		return false
	}
	if argv, err := proc.Resolve(p.server); err == nil { // otherwise the start says what is wrong
		p.checkDesktopPath(p.server, argv[0])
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

func (p *patient) checkDesktopPath(s server.Spec, found string) {
	if !p.client.Desktop || runtime.GOOS == "windows" || p.entry.SetsVariable("PATH") {
		return
	}
	s.Env = append(slices.Clip(s.Env), "PATH="+desktopPath())
	if _, err := proc.Resolve(s); err != nil {
		p.add(NotFound, Warning, "runs %s, which is in this shell's PATH but not in the one that %s may get from the desktop (%s)",
			filepath.Base(found), p.clientName(), desktopPath()).
			fix("give its full path, %s, and add %s to PATH in its env", found, filepath.Dir(found))
	}
}

// checkDuplicates finds the entries that this one hides.
func (p *patient) checkDuplicates(all []config.Entry) {
	for _, other := range all {
		if other.Name != p.name || other.Client != p.client || other.Node == p.entry.Node || len(config.Effective([]config.Entry{other})) == 0 {
			continue
		}
		p.add(Duplicate, Warning, "is defined twice: line %d of %s (%s scope) hides line %d of %s (%s scope)",
			p.entry.Line(), config.Abbreviate(p.entry.File.Path), p.entry.Scope, other.Line(), config.Abbreviate(other.File.Path), other.Scope).
			fix("remove or rename one of them")
	}
}

func (p *patient) checkWrapping() {
	switch {
	case p.entry == nil, slices.ContainsFunc(p.findings, func(f Finding) bool { return f.Code == ShimMissing }):
	case p.wrapped() && !p.warm && !p.server.Required:
		p.add(NotWarm, Warning, "is wrapped but has no catalogue for this folder, so its next start is as slow as a direct one").fix("%s", p.command("warm"))
	case !p.wrapped() && p.server.URL == "":
		p.add(NotWrapped, Info, "is not behind preheat").fix("%s", p.command("install"))
	}
}

func (p *patient) suggestMode() {
	if p.seen.memory == 0 || p.server.Start != "" && p.server.Start != server.Fresh {
		return
	}
	mode, why := inspect.SuggestMode(p.seen.took, p.seen.memory)
	switch {
	case mode == server.Fresh:
	case p.wrapped() || p.entry == nil:
		p.add(StartMode, Info, "%s", why).fix("give its preheat run --start %s", mode)
	default:
		p.add(StartMode, Info, "%s", why).fix("%s, then give its preheat run --start %s", p.command("install"), mode)
	}
}
