package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/coverage"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/inspect/report"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/overrides"
)

// mostCalls bounds the samples of one server, all of which are kept and printed.
const mostCalls = 10_000_000

// A profileCmd is `preheat profile` with its flags.
type profileCmd struct {
	*app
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
	c := &profileCmd{app: a, measure: profile.Options{Timeout: time.Minute}}
	command := &cobra.Command{
		Use:   "profile [flags] [-- COMMAND [ARG...]]",
		Short: "Measure your servers, and recommend timeouts for them",
		Long: `Profile starts each server several times, one at a time, and measures how long it takes to connect, to list
its tools and to answer a call. It recommends timeouts of three times the slowest time that it
saw or that your sessions have recorded, and of at least 5 s.

It calls only the tools that you name with --call, and changes a config only with --write.`,
		Example: `  preheat profile
  preheat profile -c .mcp.json --call 'files/read_text_file={"path":"a.txt"}'
  preheat profile --client codex --write
  preheat profile --sessions 30 -- npx -y @modelcontextprotocol/server-memory`,
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	flags := command.Flags()
	c.bind(flags)
	flags.IntVar(&c.measure.Sessions, "sessions", 10, "start each server this many times")
	flags.IntVar(&c.measure.Calls, "calls", 100, "make this many calls after each start, taking the named tools in turn")
	flags.StringArrayVar(&c.calls, "call", nil, "time a tool that is safe to call many times, given as `SERVER/TOOL=JSON`; may be repeated")
	flags.Var((*server.Duration)(&c.measure.Timeout), "timeout", "count a start or a call that takes longer than this as a hang")
	flags.BoolVar(&c.startup, "startup", false, "also compare starting these servers with and without preheat, as demo does")
	flags.BoolVar(&c.json, "json", false, "print the figures and samples as JSON")
	flags.StringVar(&c.html, "html", "", "also write a self-contained page to this `file`")
	flags.BoolVar(&c.write, "write", false, "put the recommended timeouts into the config files, after showing the changes")
	c.consent.bind(flags)
	return command
}

func (c *profileCmd) check() error {
	switch m := c.measure; {
	case m.Sessions < 1 || m.Calls < 0:
		return errors.New("--sessions must be at least 1, and --calls cannot be negative")
	case m.Timeout < time.Millisecond:
		return errNoTime
	case m.Sessions > mostCalls || len(c.calls) > 0 && m.Calls > mostCalls/m.Sessions:
		return fmt.Errorf("--sessions times --calls is over the limit of %d", mostCalls)
	case !c.write && c.consent != consent{}:
		return errors.New("--yes and --dry-run can only be used with --write")
	}
	return checkTarget("--html", c.html)
}

// A profileResult is what --json prints.
type profileResult struct {
	profile.Report
	Startup *demo.Report `json:"startup,omitempty"`
}

func (c *profileCmd) run(ctx context.Context, command []string) error {
	if err := c.check(); err != nil {
		return badInput(err)
	}
	servers, entries, err := c.targets(command)
	if err != nil {
		return err
	}
	for _, flag := range c.calls {
		call, err := profile.ParseCall(flag, servers)
		if err != nil {
			return badInput(err)
		}
		c.measure.Tools = append(c.measure.Tools, call)
	}
	c.measure.Fronted = frontedServers(entries, c.home())
	c.dropSpares(ctx, entries)
	result, compareErr := c.takeProfile(ctx, servers)
	if c.json {
		err = printJSON(c.stdout, result)
	} else {
		report.Profile(c.stdout, result.Report, columns(c.stdout))
	}
	if !c.json && result.Startup != nil {
		fmt.Fprintln(c.stdout)
		report.Comparison(c.stdout, *result.Startup)
	}
	err = errors.Join(err, compareErr, save(c.html, func() []byte { return report.Page(&result.Report, result.Startup, time.Now()) }))
	if err == nil && c.write {
		err = c.writeTimeouts(result.Report, servers, entries)
	}
	if err == nil && (result.Failed() || slices.ContainsFunc(entries, isBroken)) {
		return errUnwell
	}
	return err
}

// frontedServers returns the IDs of the servers that every one of their entries starts through preheat, which may skip npx.
func frontedServers(entries []config.Entry, home state.Dir) map[string]bool {
	checker := coverage.NewChecker(home)
	fronted := map[string]bool{}
	for _, entry := range entries {
		spec, err := entry.Server()
		if err != nil {
			continue
		}
		way := checker.Check(entry).Way
		withStored, _ := overrides.Apply(spec, home)
		skips := (way == coverage.ByEntry || way == coverage.ByPrefix) && withStored.Launcher != server.KeepLauncher
		soFar, seen := fronted[spec.ID()]
		fronted[spec.ID()] = (soFar || !seen) && skips
	}
	return fronted
}

func isBroken(e config.Entry) bool {
	_, err := e.Server()
	return err != nil
}

// targets returns the servers to measure, and the entries that they come from.
func (c *profileCmd) targets(command []string) (servers []server.Spec, entries []config.Entry, err error) {
	single, err := c.single(command)
	switch {
	case err != nil:
		return nil, nil, err
	case single && c.write:
		return nil, nil, badInput(errors.New("--write needs a config file to write to; name one with -c instead of a command"))
	case single:
		servers = []server.Spec{c.server}
	default:
		entries, err = c.entries(c.selection)
		if err != nil {
			return nil, nil, err
		}
		entries = config.Effective(entries)
		servers = c.resolve(entries)
	}
	if i := slices.IndexFunc(entries, func(e config.Entry) bool { return e.File.Guessed }); i >= 0 && c.write {
		return nil, nil, badInput(fmt.Errorf("preheat cannot tell which client %s is for, and clients count timeouts in different units; name it with --client", entries[i].File.Path))
	}
	servers = slices.DeleteFunc(servers, func(s server.Spec) bool {
		cached := inspect.IsCached(s)
		if cached {
			c.warnf("%s is left out: it runs preheat, which may answer from its cache; profile the server behind it instead", s.Name)
		}
		return cached
	})
	if len(servers) == 0 {
		err = badInput(errors.New("there is no server to profile; name a config file with -c, or a command after --"))
	}
	return servers, entries, err
}

// takeProfile takes the profile and, if asked, the comparison. The error is the comparison's.
func (c *profileCmd) takeProfile(ctx context.Context, servers []server.Spec) (result profileResult, err error) {
	ctx, stop := interruptible(ctx)
	defer stop()
	c.measure.Progress = c.progress()
	defer c.measure.Progress("")
	c.measure.Home = c.home()
	result.Report = profile.Run(ctx, c.host().Direct, servers, c.measure)
	if !c.startup || result.Interrupted {
		return result, nil
	}
	options := demo.Options{Binary: executable(), Progress: c.measure.Progress}
	var slowest float64
	lanes := map[string]bool{}
	for i, s := range servers {
		measured := result.Servers[i]
		if measured.List.N == 0 {
			continue // the profile has said why
		}
		if lanes[inspect.Lane(s)] {
			c.warnf("%s is left out of the comparison, which would start its command twice at once", s.Name)
			continue
		}
		lanes[inspect.Lane(s)] = true
		options.Servers = append(options.Servers, s)
		named := slices.IndexFunc(c.measure.Tools, func(call profile.Call) bool { return call.Server == s.Name })
		if measured.ToolsMeasured > 0 && measured.Failure == "" && s.URL == "" && measured.ReadyMS > slowest {
			slowest = measured.ReadyMS
			options.Call = new(demo.Call(c.measure.Tools[named]))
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
