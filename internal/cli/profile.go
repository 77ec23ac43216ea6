package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/inspect/report"
	"github.com/preheat-mcp/preheat/internal/server"
)

// mostCalls bounds the samples of one server, all of which are kept and printed.
const mostCalls = 10_000_000

type profileOptions struct {
	target
	measure profile.Options
	calls   []string
	startup bool
	json    bool
	html    string
	write   bool
	consent consent
}

func (a *app) profileCommand() *cobra.Command {
	o := profileOptions{measure: profile.Options{Timeout: time.Minute}}
	command := &cobra.Command{
		Use:   "profile [flags] [-- COMMAND [ARG...]]",
		Short: "Time connect, list and call, and derive timeouts from them",
		Long: `Profile starts each real server again and again, one at a time, and times connect, list and call apart.
It recommends three times the worst that it saw or that your sessions have recorded, and at least 5 s.
It calls only the tools named with --call.`,
		Example: `  preheat profile
  preheat profile -c .mcp.json --call 'files/read_text_file={"path":"README.md"}' --html profile.html
  preheat profile --client codex --write
  preheat profile --sessions 30 -- npx -y @modelcontextprotocol/server-memory`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.profile(cmd.Context(), o, args) },
	}
	flags := command.Flags()
	o.bind(flags)
	flags.IntVar(&o.measure.Sessions, "sessions", 10, "start each server this many times")
	flags.IntVar(&o.measure.Calls, "calls", 100, "make this many calls in each session, taking the named tools in turn")
	flags.StringArrayVar(&o.calls, "call", nil, "call this `SERVER/TOOL=JSON`, which must be safe to repeat; may be repeated")
	flags.Var((*server.Duration)(&o.measure.Timeout), "timeout", "count a step that takes longer as a hang")
	flags.BoolVar(&o.startup, "startup", false, "also compare the ways of starting these servers, as demo does")
	flags.BoolVar(&o.json, "json", false, "print the figures and samples as JSON")
	flags.StringVar(&o.html, "html", "", "also write a self-contained page to this `file`")
	flags.BoolVar(&o.write, "write", false, "put the recommended timeouts into the config files, after showing the changes")
	o.consent.bind(flags)
	return command
}

func (o profileOptions) check() error {
	switch m := o.measure; {
	case m.Sessions < 1 || m.Calls < 0:
		return errors.New("--sessions must be at least 1, and --calls cannot be negative")
	case m.Timeout < time.Millisecond:
		return errNoTime
	case m.Sessions > mostCalls || len(o.calls) > 0 && m.Calls > mostCalls/m.Sessions:
		return fmt.Errorf("--sessions times --calls is over the limit of %d", mostCalls)
	case !o.write && o.consent != consent{}:
		return errors.New("--yes and --dry-run go with --write")
	}
	return checkTarget("--html", o.html)
}

// A profileResult is what --json prints.
type profileResult struct {
	profile.Report
	Startup *demo.Report `json:"startup,omitempty"`
}

func (a *app) profile(ctx context.Context, o profileOptions, command []string) error {
	if err := o.check(); err != nil {
		return badInput(err)
	}
	servers, entries, err := a.profileTargets(&o, command)
	if err != nil {
		return err
	}
	for _, flag := range o.calls {
		call, err := profile.ParseCall(flag, servers)
		if err != nil {
			return badInput(err)
		}
		o.measure.Tools = append(o.measure.Tools, call)
	}
	a.dropSpares(ctx, entries)
	result, compareErr := a.measure(ctx, o, servers)
	if o.json {
		err = printJSON(a.stdout, result)
	} else {
		report.Profile(a.stdout, result.Report, columns(a.stdout))
	}
	if !o.json && result.Startup != nil {
		fmt.Fprintln(a.stdout)
		report.Comparison(a.stdout, *result.Startup)
	}
	err = errors.Join(err, compareErr, save(o.html, func() []byte { return report.Page(&result.Report, result.Startup, time.Now()) }))
	if err == nil && o.write {
		err = a.writeTimeouts(o, result.Report, servers, entries)
	}
	if err == nil && (result.Failed() || slices.ContainsFunc(entries, isBroken)) {
		return errUnwell
	}
	return err
}

func isBroken(e config.Entry) bool {
	_, err := e.Server()
	return err != nil
}

// profileTargets returns the servers to measure, and the entries that they come from.
func (a *app) profileTargets(o *profileOptions, command []string) (servers []server.Spec, entries []config.Entry, err error) {
	single, err := o.single(command)
	switch {
	case err != nil:
		return nil, nil, err
	case single && o.write:
		return nil, nil, badInput(errors.New("--write needs a config file to write to"))
	case single:
		servers = []server.Spec{o.server}
	default:
		entries, err = a.entries(o.selection)
		if err != nil {
			return nil, nil, err
		}
		entries = config.Effective(entries)
		servers = a.resolve(entries)
	}
	if i := slices.IndexFunc(entries, func(e config.Entry) bool { return e.File.Guessed }); i >= 0 && o.write {
		return nil, nil, badInput(fmt.Errorf("%s: clients whose files look alike count timeouts in different units; name this one with --client", entries[i].File.Path))
	}
	servers = slices.DeleteFunc(servers, func(s server.Spec) bool {
		cached := inspect.IsCached(s)
		if cached {
			a.warnf("%s is left out: it runs preheat, whose answers may come from its cache; profile what is behind it", s.Name)
		}
		return cached
	})
	if len(servers) == 0 {
		err = badInput(errors.New("there is no server to profile; name a config file with -c, or a command after --"))
	}
	return servers, entries, err
}

// measure takes the profile and, if asked, the comparison. The error is the comparison's.
func (a *app) measure(ctx context.Context, o profileOptions, servers []server.Spec) (result profileResult, err error) {
	ctx, stop := interruptible(ctx)
	defer stop()
	o.measure.Progress = a.progress()
	defer o.measure.Progress("")
	o.measure.Home = a.home()
	result.Report = profile.Run(ctx, a.host().Direct, servers, o.measure)
	if !o.startup || result.Interrupted {
		return result, nil
	}
	options := demo.Options{Binary: executable(), Progress: o.measure.Progress}
	var slowest float64
	lanes := map[string]bool{}
	for i, s := range servers {
		measured := result.Servers[i]
		if measured.List.N == 0 {
			continue // the profile has said why
		}
		if lanes[inspect.Lane(s)] {
			a.warnf("%s is left out of the comparison, which would start its command twice at once", s.Name)
			continue
		}
		lanes[inspect.Lane(s)] = true
		options.Servers = append(options.Servers, s)
		named := slices.IndexFunc(o.measure.Tools, func(c profile.Call) bool { return c.Server == s.Name })
		if measured.ToolsMeasured > 0 && measured.Failure == "" && s.URL == "" && measured.ReadyMS > slowest {
			slowest = measured.ReadyMS
			options.Call = new(demo.Call(o.measure.Tools[named]))
		}
	}
	comparison, err := demo.Run(ctx, options)
	result.Interrupted = ctx.Err() != nil
	if result.Interrupted {
		return result, nil
	}
	if err == nil {
		result.Startup = &comparison
	}
	return result, err
}
