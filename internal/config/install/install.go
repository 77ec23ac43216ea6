package install

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

// Install plans to put preheat in front of the files' stdio servers, and to set up their clients
// so that the servers which are in none of the files are there on the first turn too.
func (s Setup) Install(files []*config.File) (Plan, error) {
	folder := FindFolder()
	if folder == "" {
		return Plan{}, errNoFolder
	}
	err := checkUser()
	if err != nil {
		return Plan{}, err
	}
	var plan Plan
	var needsHooks bool
	var untimed []Start
	if !s.Named {
		files = slices.Concat(files, config.Unwritten(s.Only))
	}
	for _, file := range files {
		r := s.planFile(file, s.installIn)
		plan.Rewrites = append(plan.Rewrites, r)
		plan.Starts = append(plan.Starts, r.wrapped...)
		untimed = append(untimed, r.untimed...)
		hasGateway := slices.ContainsFunc(file.Entries, func(e config.Entry) bool { return config.IsGateway(e.Argv) })
		if readByClaude(file) && (len(r.wrapped) > 0 || hasGateway) {
			needsHooks = true
		}
	}
	needsScripts := len(plan.Starts) > 0 || needsHooks

	var prefix *script.Prefix
	if s.selectsClaude() && claudeIsHere() {
		needsScripts = true
		prefix = s.planPrefix(&plan, files)
	} else if needsHooks {
		plan.Rewrites = append(plan.Rewrites, s.planSettings(s.addToSettings))
	}
	if needsScripts {
		plan.Scripts = s.planScripts(folder, prefix)
	}
	plan.Starts = s.screen(plan.Starts)
	plan.Timings = s.screen(untimed)
	return plan, nil
}

func (s Setup) installIn(d *draft) {
	s.wrapAll(d)
	s.setTurnWait(d)
	if d.before == nil {
		d.record.noteNewFile(d.Path)
	}
	if len(d.Changes) > 0 {
		d.record.remember(d.Path, configFile)
		d.record.Client = clientID(d.file)
	}
}

// clientID returns the ID of a file's client, or "" if only the file's shape points to it.
func clientID(file *config.File) string {
	if file.Guessed {
		return ""
	}
	return file.Client.ID
}

func (s Setup) wrapAll(d *draft) {
	policy := config.PolicyOf(d.file, s.system)
	travels := whyItTravels(d.file)
	d.Shared = d.Shared || travels != ""
	for _, e := range d.file.Entries {
		e = s.recoverLauncher(d, e)
		rule, ruleNamesIt := policy.Covers(e)
		unfit := s.unfit(e, travels)
		wrappedInPlace := e.Shim != nil && e.Shim.URL == "" && e.Err == nil && editable(e)
		switch {
		case wrappedInPlace && ruleNamesIt:
			d.takeBack(e, rule)
		case wrappedInPlace && e.Confined() != "":
			d.takeBack(e, e.Confined())
		case wrappedInPlace && wrapsAnotherShim(e):
			d.takeBack(e, startsPreheat)
		case wrappedInPlace && travels != "" && holdsLocalPath(e.Shim) && (unfit != "" || e.Shim.Launcher != ""):
			d.takeBack(e, cmp.Or(unfit, travels+"; run install again to wrap it without a path"))
		case cmp.Or(obstacle(e), rule, unfit) != "":
			d.leave(e, cmp.Or(obstacle(e), rule, unfit))
		case e.Shim == nil && s.isOff(e):
			d.leave(e, switchedOff)
		default:
			s.wrapEntry(d, e, travels != "")
		}
	}
}

// takeBack unwraps an entry that was wrapped before there was a reason against it.
func (d *draft) takeBack(e config.Entry, reason string) {
	d.unwrap(e)
	d.note(label(e), "unwrapped: "+reason)
}

// wrapsAnotherShim reports whether the command inside a wrapped entry starts preheat too.
func wrapsAnotherShim(e config.Entry) bool {
	spec, _ := e.Server() // a variable that is not set still leaves the rest of the command
	spec.Command = e.Shim.Command
	return config.StartsPreheat(spec)
}

func holdsLocalPath(shim *config.Shim) bool {
	return shim.Launcher != "" || filepath.IsAbs(shim.Binary) || filepath.IsAbs(shim.Home)
}

func (s Setup) wrapEntry(d *draft, e config.Entry, portable bool) {
	shim := s.shimFor(e, portable)
	d.setShim(e, shim)
	unchanged := slices.Equal(d.want[e.Node], e.Argv)
	lost := e.Shim != nil && e.Shim.Launcher != "" && !exists(e.Shim.Launcher)
	switch {
	case unchanged && lost:
		d.Changes = append(d.Changes, describe(label(e), nil, &shim, nil))
	case unchanged:
		d.note(label(e), "already runs through preheat")
	}
	if lost { // nothing else says which server it is to start
		e.Argv = shim.Command
	}
	d.wrapped = append(d.wrapped, Start{Entry: e, Changed: !unchanged, shim: shim.Spec})
}

// shimFor returns what an entry is to run with. A portable one names no path of this machine.
func (s Setup) shimFor(e config.Entry, portable bool) config.Shim {
	shim := config.Shim{Spec: server.Spec{Name: e.Name, Command: e.Argv}}
	if e.Shim != nil {
		shim = *e.Shim
	}
	chosen := Chosen(e.StartTimeout())
	chosen.Required = e.Required
	given := s.Options.Over(givenIn(shim.Spec, chosen, e.StartTimeout()))
	shim.Options = shim.Wrapping.Choose(given, chosen)
	shim.Wrapping.Client = clientID(e.File)
	if portable {
		shim.Binary = "preheat"
		if filepath.IsAbs(shim.Home) {
			shim.Home = ""
		}
		return shim
	}

	if !e.SetsVariable(state.Variable) {
		shim.Home = cmp.Or(s.homeFlag(), shim.Home)
		if e.SetsVariable("HOME") || e.SetsVariable("USERPROFILE") { // the shim would look for its folder there
			shim.Home = cmp.Or(shim.Home, string(s.Home))
		}
	}
	folder := FindFolder()
	switch {
	case shim.URL != "":
		// It has no command to fall back on, so it must not depend on the folder, which uninstall empties.
		if !s.Binary.Copy {
			shim.Binary = s.Binary.Path
		}
	case e.Client.Merges && script.Supported && e.Command.Kind() != document.List:
		shim.Binary = folder.binary()
		shim.Launcher = folder.launchers() // setShim adds the file's name
	default:
		shim.Binary = folder.shim()
	}
	return shim
}

// Chosen returns the options that preheat picks by itself for a server whose client waits startLimit
// for its start. The limit is 0 if it is not known.
func Chosen(startLimit time.Duration) server.Options {
	return server.Options{Start: server.Auto, StandIn: standIn(startLimit)}
}

// givenIn returns the options in a wrapped entry that the user gave it.
func givenIn(shim server.Spec, chosen server.Options, startLimit time.Duration) server.Options {
	given := shim.Wrapping.Given(shim.Options)
	// An entry from before install marked its choices shows them by their values.
	unmarked := shim.Wrapping.Client == "" && len(shim.Wrapping.Chosen) == 0
	if unmarked && chosen.Required {
		given.Required = false
	}
	tooLate := startLimit > 0 && given.StandIn >= startLimit
	if tooLate || unmarked && given.StandIn == chosen.StandIn {
		given.StandIn = 0
	}
	return given
}

// standIn returns a time just under a client's start timeout, so that preheat answers before the client gives up.
func standIn(limit time.Duration) time.Duration {
	return (limit - min(limit/10, 2*time.Second)).Truncate(time.Millisecond)
}

// homeFlag returns the state folder unless it is the default. It must be spelled out, since clients drop variables.
func (s Setup) homeFlag() string {
	user, err := os.UserHomeDir()
	if err == nil && s.Home == state.Dir(filepath.Join(user, ".preheat")) {
		return ""
	}
	return string(s.Home)
}
