package server

import (
	"reflect"
	"slices"
	"time"

	"github.com/spf13/pflag"
)

// A StartMode says when a server boots.
type StartMode string

// The start modes.
const (
	Fresh  StartMode = "fresh"  // with the session
	Auto   StartMode = "auto"   // with the session, or on the first call if recent sessions did not use it
	Lazy   StartMode = "lazy"   // on the first call
	Spare  StartMode = "spare"  // ahead of time, for one session
	Shared StartMode = "shared" // once, for all sessions
)

// Kept reports whether the keeper holds the server's process.
func (m StartMode) Kept() bool { return m == Spare || m == Shared }

// A LauncherMode says what becomes of a launcher such as npx in a server's command.
type LauncherMode string

// The launcher modes.
const (
	SkipLauncher LauncherMode = "skip" // run the installed program that the launcher would run
	KeepLauncher LauncherMode = "keep" // run the command as it is written
)

// Options are the per-server flags. They know which flags were given, so that one given as zero
// or false can turn off what another source had set.
//
// A new flag is a field here and a row in the method flags.
type Options struct {
	Deadline     time.Duration
	StartTimeout time.Duration
	CallTimeout  time.Duration
	StandIn      time.Duration
	Idle         time.Duration
	Start        StartMode
	Launcher     LauncherMode
	Watch        []string // files and folders, absolute or relative to the server's working folder
	Allow, Deny  []string
	OnFailure    string
	Required     bool
	Modern       bool

	// offered comes from the client's own config, and so has no flag.
	offered ToolSet

	// cleared names the flags that were given with their zero value. Any other value speaks for itself.
	cleared []string
}

// A flag ties a field of [Options] to the command line.
type flag struct {
	name  string
	value pflag.Value // points at the field, and prints its zero value as ""
	usage string
}

// flags is the table of per-server flags, in the order in which they are written into configs.
func (o *Options) flags() []flag {
	return []flag{
		{"deadline", (*Duration)(&o.Deadline), "hold a call this long while its server starts, and then answer with an error (default 50s)"},
		{"start-timeout", (*limit)(&o.StartTimeout), "stop a server whose start takes longer than this (default 5m)"},
		{"call-timeout", (*limit)(&o.CallTimeout), "fail a call that gets no reply and no progress for this long (default: no limit)"},
		{"stand-in", (*Duration)(&o.StandIn), "wait this long for a server whose tools are not known yet, " +
			"and then list one tool, preheat_status, that tells the model why (default 20s)"},
		{"start", &o.Start, "choose when the server starts: fresh (with each session), lazy (on the first call), " +
			"auto (lazy if recent sessions did not use it), spare (ahead of the next session) " +
			"or shared (one process for all sessions) (default fresh)"},
		{"idle", (*limit)(&o.Idle), "stop a lazy, spare or shared server that goes unused this long (default 30m for spare and shared)"},
		{"launcher", &o.Launcher, "give skip to run an npx package's installed program directly, or keep to run npx as written (default skip)"},
		{"watch", (*paths)(&o.Watch), "restart the server when this file or folder changes; may be repeated"},
		{"allow", (*globs)(&o.Allow), "offer only the tools whose names match; may be repeated, or separated by commas"},
		{"deny", (*globs)(&o.Deny), "hide and refuse the tools whose names match; may be repeated, or separated by commas"},
		{"on-failure", (*command)(&o.OnFailure), "run this shell command once when the server fails or a call is overdue, with the event as JSON on stdin"},
		{"required", (*toggle)(&o.Required), "make the client wait for the real server instead of the stored tool list, and fail if it cannot start"},
		{"modern", (*toggle)(&o.Modern), "let a client that speaks only MCP 2026-07-28 use a server that speaks an older version"},
	}
}

// field returns the field of [Options] that the flag sets.
func (f flag) field() reflect.Value { return reflect.ValueOf(f.value).Elem() }

func (f flag) isToggle() bool { return f.value.Type() == "bool" }

// Defaults returns what holds where nothing was given.
func Defaults() Options {
	return Options{
		Deadline:     50 * time.Second,
		StartTimeout: 5 * time.Minute,
		StandIn:      20 * time.Second,
		Start:        Fresh,
		Launcher:     SkipLauncher,
	}
}

// WithDefaults fills each option that is zero from [Defaults].
func (o Options) WithDefaults() Options {
	o.cleared = nil
	return o.Over(Defaults())
}

// Over fills the options that were not given from base. Denials add up, so that no entry can lift one.
func (o Options) Over(base Options) Options {
	baseFlags := base.flags()
	for i, f := range o.flags() {
		if f.field().IsZero() && !slices.Contains(o.cleared, f.name) {
			f.field().Set(baseFlags[i].field())
		}
	}
	for _, glob := range base.Deny {
		o.Deny = appendNew(o.Deny, glob)
	}
	for _, name := range base.cleared {
		o.cleared = appendNew(o.cleared, name)
	}
	return o
}

// Bind adds the per-server flags to set.
func (o *Options) Bind(set *pflag.FlagSet) {
	for _, f := range o.flags() {
		added := set.VarPF(option{Value: f.value, name: f.name, options: o}, f.name, "", f.usage)
		if f.isToggle() {
			added.NoOptDefVal = "true"
		}
	}
}

// Args returns the flags that set these options, in a stable order. It leaves out those that are off.
func (o Options) Args() []string {
	o.cleared = nil
	return o.GivenArgs()
}

// GivenArgs is [Options.Args] with the flags that were given to turn something off.
func (o Options) GivenArgs() []string {
	var args []string
	for _, f := range o.flags() {
		if f.value.String() != "" {
			args = append(args, f.args()...)
		} else if slices.Contains(o.cleared, f.name) {
			args = append(args, "--"+f.name+"="+offValue(f.value))
		}
	}
	return args
}

// args returns the words that give the flag its present value.
func (f flag) args() []string {
	name := "--" + f.name
	if f.isToggle() {
		return []string{name}
	}
	list, repeats := f.value.(*paths)
	if !repeats {
		return []string{name, f.value.String()}
	}
	var args []string
	for _, path := range *list {
		args = append(args, name, path)
	}
	return args
}
