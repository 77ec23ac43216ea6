package server

import (
	"cmp"
	"errors"
	"strings"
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

// Options are the per-server flags. A zero field was not given; see [Defaults].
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
}

// Defaults returns what holds where nothing was given.
func Defaults() Options {
	return Options{Deadline: 50 * time.Second, StartTimeout: 5 * time.Minute, StandIn: 20 * time.Second, Start: Fresh}
}

// Over fills what o leaves open from base. Denials add up, so that no entry can lift one.
func (o Options) Over(base Options) Options {
	o.Deadline = cmp.Or(o.Deadline, base.Deadline)
	o.StartTimeout = cmp.Or(o.StartTimeout, base.StartTimeout)
	o.CallTimeout = cmp.Or(o.CallTimeout, base.CallTimeout)
	o.StandIn = cmp.Or(o.StandIn, base.StandIn)
	o.Idle = cmp.Or(o.Idle, base.Idle)
	o.Start = cmp.Or(o.Start, base.Start)
	o.OnFailure = cmp.Or(o.OnFailure, base.OnFailure)
	o.Required = o.Required || base.Required
	o.Modern = o.Modern || base.Modern
	if o.Allow == nil {
		o.Allow = base.Allow
	}
	for _, glob := range base.Deny {
		o.Deny = appendNew(o.Deny, glob)
	}
	return o
}

// Bind adds the per-server flags to flags.
func (o *Options) Bind(flags *pflag.FlagSet) {
	flags.Var((*Duration)(&o.Deadline), "deadline", "how long a call waits for its server to be ready (default 50s)")
	flags.Var((*limit)(&o.StartTimeout), "start-timeout", "how long a start may take before the server is stopped (default 5m)")
	flags.Var((*limit)(&o.CallTimeout), "call-timeout", "how long a call may go without a reply or progress (default none)")
	flags.Var((*Duration)(&o.StandIn), "stand-in", "how long a first start may take before preheat_status stands in (default 20s)")
	flags.Var(&o.Start, "start", "when the server boots: fresh, lazy, spare or shared (default fresh)")
	flags.Var((*limit)(&o.Idle), "idle", "stop a lazy or kept server that goes unused this long (default 30m if kept)")
	flags.Var((*globs)(&o.Allow), "allow", "offer only the tools that match; repeat it, or separate by commas")
	flags.Var((*globs)(&o.Deny), "deny", "hide and refuse the tools that match; repeat it, or separate by commas")
	flags.StringVar(&o.OnFailure, "on-failure", "", "run this shell `command` once per incident, with the event as JSON on stdin")
	flags.BoolVar(&o.Required, "required", false, "let only the live server answer the opening, and fail if it cannot start")
	flags.BoolVar(&o.Modern, "modern", false, "answer server/discover for a legacy server too, for a client that cannot fall back")
}

// Args returns the flags that give these options, in a stable order.
func (o Options) Args() []string {
	var bound Options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	bound.Bind(flags)
	bound = o
	var args []string
	flags.VisitAll(func(f *pflag.Flag) {
		switch value := f.Value.String(); {
		case value == f.DefValue:
		case f.NoOptDefVal != "":
			args = append(args, "--"+f.Name)
		default:
			args = append(args, "--"+f.Name, value)
		}
	})
	return args
}

// Duration is a flag that takes a positive time with its unit.
type Duration time.Duration

// Set reads the flag.
func (d *Duration) Set(s string) error {
	parsed, err := time.ParseDuration(s)
	if err != nil || parsed < 0 {
		return errors.New("give a time with its unit, such as 400ms, 30s or 5m")
	}
	*d = Duration(max(parsed, 1)) // zero stands for "not given"
	return nil
}

func (d *Duration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

// Type names the flag's value in help.
func (*Duration) Type() string { return "duration" }

// A limit is a [Duration] for which 0 means the default rather than "at once".
type limit Duration

func (l *limit) Set(s string) error {
	err := (*Duration)(l).Set(s)
	if *l == 1 {
		*l = 0
	}
	return err
}

func (l *limit) String() string { return (*Duration)(l).String() }
func (*limit) Type() string     { return "duration" }

// Set reads the flag.
func (m *StartMode) Set(s string) error {
	if *m = StartMode(s); *m != Fresh && *m != Lazy && !m.Kept() {
		return errors.New("give fresh, lazy, spare or shared")
	}
	return nil
}

func (m *StartMode) String() string { return string(*m) }

// Type names the flag's value in help.
func (*StartMode) Type() string { return "mode" }

type globs []string

func (g *globs) Set(s string) error {
	for glob := range strings.SplitSeq(s, ",") {
		*g = appendNew(*g, strings.TrimSpace(glob))
	}
	return CheckGlobs(*g)
}

func (g *globs) String() string { return strings.Join(*g, ",") }
func (*globs) Type() string     { return "glob" }
