package server

import (
	"slices"
	"time"

	"github.com/spf13/pflag"
)

// A StartMode says when a server boots.
type StartMode string

// The start modes.
const (
	Fresh  StartMode = "fresh"  // with the session
	Lazy   StartMode = "lazy"   // on the first call
	Spare  StartMode = "spare"  // ahead of time, for one session
	Shared StartMode = "shared" // once, for all sessions
)

// Kept reports whether the keeper holds the server's process.
func (m StartMode) Kept() bool { return m == Spare || m == Shared }

// Options are the per-server flags. They know which flags were given, so that one given as zero
// or false can turn off what another source had set.
type Options struct {
	Deadline     time.Duration
	StartTimeout time.Duration
	CallTimeout  time.Duration
	StandIn      time.Duration
	Idle         time.Duration
	Start        StartMode
	Allow, Deny  []string
	OnFailure    string
	Required     bool
	Modern       bool

	// cleared names the flags that were given with their zero value. Any other value speaks for itself.
	cleared []string
}

// Defaults returns what holds where nothing was given.
func Defaults() Options {
	return Options{Deadline: 50 * time.Second, StartTimeout: 5 * time.Minute, StandIn: 20 * time.Second, Start: Fresh}
}

// WithDefaults fills each option that is zero from [Defaults].
func (o Options) WithDefaults() Options {
	o.cleared = nil
	return o.Over(Defaults())
}

// Over fills the options that were not given from base. Denials add up, so that no entry can lift one.
func (o Options) Over(base Options) Options {
	inherit(&o, "deadline", &o.Deadline, base.Deadline)
	inherit(&o, "start-timeout", &o.StartTimeout, base.StartTimeout)
	inherit(&o, "call-timeout", &o.CallTimeout, base.CallTimeout)
	inherit(&o, "stand-in", &o.StandIn, base.StandIn)
	inherit(&o, "idle", &o.Idle, base.Idle)
	inherit(&o, "start", &o.Start, base.Start)
	inherit(&o, "on-failure", &o.OnFailure, base.OnFailure)
	inherit(&o, "required", &o.Required, base.Required)
	inherit(&o, "modern", &o.Modern, base.Modern)
	if o.Allow == nil {
		o.Allow = base.Allow
	}
	for _, glob := range base.Deny {
		o.Deny = appendNew(o.Deny, glob)
	}
	for _, flag := range base.cleared {
		o.cleared = appendNew(o.cleared, flag)
	}
	return o
}

func inherit[T comparable](o *Options, flag string, option *T, base T) {
	var zero T
	if *option == zero && !slices.Contains(o.cleared, flag) {
		*option = base
	}
}

// Bind adds the per-server flags to flags.
func (o *Options) Bind(flags *pflag.FlagSet) {
	add := func(value pflag.Value, name, usage string) *pflag.Flag {
		return flags.VarPF(option{Value: value, name: name, options: o}, name, "", usage)
	}
	add((*Duration)(&o.Deadline), "deadline", "how long a call waits for its server to be ready (default 50s)")
	add((*limit)(&o.StartTimeout), "start-timeout", "how long a start may take before the server is stopped (default 5m)")
	add((*limit)(&o.CallTimeout), "call-timeout", "how long a call may go without a reply or progress (default none)")
	add((*Duration)(&o.StandIn), "stand-in", "how long a first start may take before preheat_status stands in (default 20s)")
	add(&o.Start, "start", "when the server boots: fresh, lazy, spare or shared (default fresh)")
	add((*limit)(&o.Idle), "idle", "stop a lazy or kept server that goes unused this long (default 30m if kept)")
	add((*globs)(&o.Allow), "allow", "offer only the tools that match; repeat it, or separate by commas")
	add((*globs)(&o.Deny), "deny", "hide and refuse the tools that match; repeat it, or separate by commas")
	add((*command)(&o.OnFailure), "on-failure", "run this shell command once per incident, with the event as JSON on stdin")
	add((*toggle)(&o.Required), "required", "let only the live server answer the handshake, and fail if it cannot start").NoOptDefVal = "true"
	add((*toggle)(&o.Modern), "modern", "answer server/discover for a legacy server too, for a client that cannot fall back").NoOptDefVal = "true"
}

// Args returns the flags that set these options, in a stable order. It leaves out those that are off.
func (o Options) Args() []string {
	o.cleared = nil
	return o.GivenArgs()
}

// GivenArgs is [Options.Args] with the flags that were given to turn something off.
func (o Options) GivenArgs() []string {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	o.Bind(flags)
	var args []string
	flags.VisitAll(func(f *pflag.Flag) {
		switch value := f.Value.String(); {
		case value == "" && slices.Contains(o.cleared, f.Name):
			args = append(args, "--"+f.Name+"="+offValue(f))
		case value == "":
		case f.NoOptDefVal != "":
			args = append(args, "--"+f.Name)
		default:
			args = append(args, "--"+f.Name, value)
		}
	})
	return args
}
