package server

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// An option is the value of one per-server flag. It notes when the flag is given as zero,
// which each of these values prints as "".
type option struct {
	pflag.Value
	name    string
	options *Options
}

func (o option) Set(s string) error {
	err := o.Value.Set(s)
	if err == nil && o.String() == "" {
		o.options.cleared = appendNew(o.options.cleared, o.name)
	}
	return err
}

// offValue returns the word that turns a flag off.
func offValue(value pflag.Value) string {
	switch value.Type() {
	case "bool":
		return "false"
	case "duration":
		return "0"
	}
	return ""
}

// A toggle is a flag that is on or off.
type toggle bool

func (t *toggle) Set(s string) error {
	on, err := strconv.ParseBool(s)
	if err != nil {
		return errors.New("give true or false")
	}
	*t = toggle(on)
	return nil
}

func (t *toggle) String() string {
	if *t {
		return "true"
	}
	return ""
}

func (*toggle) Type() string { return "bool" }

// A command is a flag that takes a line for the shell.
type command string

func (c *command) Set(s string) error {
	*c = command(s)
	return nil
}

func (c *command) String() string { return string(*c) }
func (*command) Type() string     { return "command" }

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
	switch mode := StartMode(s); mode {
	case Fresh, Auto, Lazy, Spare, Shared:
		*m = mode
		return nil
	}
	return errors.New("give fresh, auto, lazy, spare or shared")
}

func (m *StartMode) String() string { return string(*m) }

// Type names the flag's value in help.
func (*StartMode) Type() string { return "mode" }

// Set reads the flag.
func (m *LauncherMode) Set(s string) error {
	switch mode := LauncherMode(s); mode {
	case SkipLauncher, KeepLauncher:
		*m = mode
		return nil
	}
	return errors.New("give skip or keep")
}

func (m *LauncherMode) String() string { return string(*m) }

// Type names the flag's value in help.
func (*LauncherMode) Type() string { return "mode" }

// paths is a flag that takes one path each time it is given, since a path may hold a comma.
// An empty path empties the list.
type paths []string

func (p *paths) Set(s string) error {
	if s == "" {
		*p = nil
	} else {
		*p = appendNew(*p, s)
	}
	return nil
}

func (p *paths) String() string { return strings.Join(*p, ", ") }
func (*paths) Type() string     { return "path" }

// globs is a flag that takes patterns over tool names, separated by commas.
type globs []string

func (g *globs) Set(s string) error {
	for glob := range strings.SplitSeq(s, ",") {
		*g = appendNew(*g, strings.TrimSpace(glob))
	}
	return CheckGlobs(*g)
}

func (g *globs) String() string { return strings.Join(*g, ",") }
func (*globs) Type() string     { return "glob" }
