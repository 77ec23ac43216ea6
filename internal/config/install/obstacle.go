package install

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/state/overrides"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
)

const (
	notEditable   = "its command is written with a YAML anchor, a tag or a block of text"
	switchedOff   = "it is switched off with preheat set"
	startsPreheat = "it already starts preheat, in a way of its own"
)

// Obstacle returns why a bare `preheat install` leaves an entry as it is, or "" if nothing in the entry
// or its file speaks against wrapping it. Allow and deny rules are a matter for [config.Policy].
func Obstacle(e config.Entry) string {
	anyBinary := Setup{Binary: Binary{OnPath: true}}
	return cmp.Or(obstacle(e), anyBinary.unfit(e, whyItTravels(e.File)))
}

func obstacle(e config.Entry) string {
	switch {
	case e.Err != nil:
		return fault(e)
	case e.Scope == config.Plugin:
		return "it belongs to a plugin, whose next update would undo any change"
	case e.Transport != config.Stdio:
		return "it is remote"
	case e.Disabled && e.Shim == nil:
		return "it is disabled"
	case config.IsGateway(e.Argv):
		return "it is preheat's own gateway"
	case hasLostLauncher(e):
		return lostLauncher
	case e.Shim == nil && e.StartsPreheat():
		return startsPreheat
	case !editable(e):
		return notEditable
	}
	return cmp.Or(e.Confined(), unfitForScripts(e))
}

// unfitForScripts returns why a script could not start an entry's server as its client does, or "".
func unfitForScripts(e config.Entry) string {
	altered := AlteredVariables(e)
	if len(altered) > 0 {
		return "it sets " + altered[0] + ", which would not pass through a script unchanged"
	}
	if script.Supported && e.Shim == nil && strings.Contains(e.Argv[0], " ") && strings.ContainsAny(e.Argv[0], `"'`) && !exists(e.Argv[0]) {
		return "its command is a whole line with quotes; put the arguments in args"
	}
	return ""
}

// AlteredVariables returns the names of the entry's own variables that a script alters on their way to the server.
func AlteredVariables(e config.Entry) []string {
	return slices.DeleteFunc(e.Variables(), func(name string) bool { return !script.Alters(name) })
}

// fault words a broken entry's error for a place that already names the file and the server.
func fault(e config.Entry) string { return fmt.Sprintf("line %d: %v", e.Line(), e.Cause()) }

// unfit returns why an entry has no good way to name preheat, or "". A file that travels to other machines
// can only name it without a path, so its servers fail wherever preheat is missing.
func (s Setup) unfit(e config.Entry, travels string) string {
	bare := travels + ", so it can only name preheat without a path"
	switch {
	case travels == "" && e.Shim == nil && e.Client.Splits && strings.Contains(FindFolder().shim(), " "):
		return "the path of your home folder holds a space, where " + e.Client.Name + " would split the command"
	case travels == "":
		return ""
	case e.Shim != nil && !holdsLocalPath(e.Shim) && s.Binary.OnPath:
		return "" // the user has accepted that before
	case e.Client.Merges && (e.File.Scope == config.User || inheritsArgs(e)):
		return bare + ", and " + e.Client.Name + " may take this entry's arguments from another file"
	case e.File.Scope == config.User && !s.Named:
		return bare + "; to accept that every machine which has the file needs preheat, name it with -c"
	case !s.Binary.OnPath:
		return bare + "; put this preheat on your PATH first"
	case e.SetsVariable("PATH") && e.Shim == nil:
		return bare + ", and this entry has a PATH of its own"
	}
	return ""
}

// inheritsArgs reports whether a project's entry has no arguments of its own, and lies over one of the user's.
func inheritsArgs(e config.Entry) bool {
	sameName := func(other config.Entry) bool { return other.Name == e.Name }
	return e.Args == nil && slices.ContainsFunc(config.Find(e.Client, false), func(f *config.File) bool {
		return slices.ContainsFunc(f.Entries, sameName)
	})
}

// isOff reports whether `preheat set --off` holds for an entry wherever it runs.
func (s Setup) isOff(e config.Entry) bool {
	stored, _ := overrides.Load(s.Home) // the shim passes over a damaged file too
	return stored.For(e.Name, clientID(e.File), e.Project).Off
}
