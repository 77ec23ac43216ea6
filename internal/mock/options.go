package mock

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Options say how the server behaves. The zero value of each field is a prompt, healthy server.
type Options struct {
	Name             string
	Boot, Init, Tool time.Duration
	Weight, Root     string
	Era              string

	Tools     int
	ToolsFile string
	PageSize  int
	Full      bool

	Stdout, Stderr string
	Exit           int
	Faults         []string
	Record         string
}

// The faults, as --fault names them.
const (
	hang           = "hang"
	busy           = "busy"
	escapes        = "escapes"
	flood          = "flood"
	buffered       = "buffered"
	exitOnDiscover = "exit-on-discover"
	muteDiscover   = "mute-discover"
	mutePing       = "mute-ping"
	muteUnknown    = "mute-unknown"
	earlyRoots     = "roots"
	lateRoots      = "late-roots"
	stubborn       = "stubborn"
	grandchild     = "grandchild"
)

type fault struct{ name, effect string }

var faults = []fault{
	{hang, "never finish booting"},
	{busy, "burn CPU while booting"},
	{escapes, "print a terminal escape before each message"},
	{flood, "write 1 MiB to stderr while booting"},
	{buffered, "keep replies in a buffer until stdin closes"},
	{exitOnDiscover, "exit with status 1 on server/discover"},
	{muteDiscover, "never answer server/discover"},
	{mutePing, "never answer ping"},
	{muteUnknown, "never answer a method that is not served"},
	{earlyRoots, "ask for roots, and wait, before answering initialize"},
	{lateRoots, "ask for roots once initialized, and wait before listing"},
	{stubborn, "outlive the end of stdin, SIGINT and SIGTERM"},
	{grandchild, "start a stubborn child process"},
}

// Help describes the faults and the arguments of the tool.
func Help() string {
	var help strings.Builder
	help.WriteString("Faults, for --fault:\n")
	for _, f := range faults {
		fmt.Fprintf(&help, "  %-18s%s\n", f.name, f.effect)
	}
	return help.String() + "\n" + argumentsHelp
}

// Bind adds the mock's flags to flags.
func (o *Options) Bind(flags *pflag.FlagSet) {
	flags.DurationVar(&o.Boot, "boot", 0, "wait this long before reading stdin")
	flags.DurationVar(&o.Init, "init", 0, "wait this long before answering the handshake")
	flags.DurationVar(&o.Tool, "tool", 0, "wait this long before answering a call")
	flags.StringVar(&o.Weight, "weight", "", "offer file tools and index --root first: light (no files), medium (one folder deep) or heavy (three)")
	flags.StringVar(&o.Root, "root", ".", "use this `folder` for --weight")
	flags.StringVar(&o.Era, "era", "legacy", "speak this MCP version: legacy (before 2026-07-28), modern (2026-07-28) or both")
	flags.IntVar(&o.Tools, "tools", 1, "offer this many tools")
	flags.StringVar(&o.ToolsFile, "tools-file", "", "offer the JSON array of tools in this `file`, read anew for each request")
	flags.IntVar(&o.PageSize, "page-size", 0, "list this many items a page; the first cursor is the empty string")
	flags.BoolVar(&o.Full, "full", false, "also offer a prompt, a resource, a template, completions, subscriptions and logging")
	flags.StringVar(&o.Stdout, "stdout", "", "print this `line` on stdout at the start")
	flags.StringVar(&o.Stderr, "stderr", "", "print this `line` on stderr at the start")
	flags.IntVar(&o.Exit, "exit", 0, "exit with this `status` after the boot")
	flags.StringSliceVar(&o.Faults, "fault", nil, "misbehave in these `ways`")
	flags.StringVar(&o.Record, "record", "", "append each start and each message received to this `file`")
}

// Check reports the first option that makes no sense.
func (o Options) Check() error {
	for _, name := range o.Faults {
		if !slices.ContainsFunc(faults, func(f fault) bool { return f.name == name }) {
			return fmt.Errorf("there is no fault %q; 'preheat mock --help' lists them", name)
		}
	}
	switch {
	case !slices.Contains([]string{"", "legacy", "modern", "both"}, o.Era):
		return errors.New("--era takes legacy, modern or both")
	case !slices.Contains([]string{"", "light", "medium", "heavy"}, o.Weight):
		return errors.New("--weight takes light, medium or heavy")
	case min(o.Boot, o.Init, o.Tool) < 0 || min(o.Tools, o.PageSize, o.Exit) < 0:
		return errors.New("times and counts cannot be negative")
	case o.Tools > maxTools:
		return fmt.Errorf("--tools is over the limit of %d", maxTools)
	}
	return nil
}

func (o Options) has(fault string) bool { return slices.Contains(o.Faults, fault) }
