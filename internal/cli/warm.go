package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/proxy"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

type warmOptions struct {
	server    server.Spec
	selection selection
	anywhere  bool
	json      bool
}

func (a *app) warmCommand() *cobra.Command {
	var o warmOptions
	command := &cobra.Command{
		Use:   "warm [flags] [-- COMMAND [ARG...]]",
		Short: "Boot servers once to learn their catalogues",
		Long: `Warm learns what a server offers, so that even its first session lists the tools at once.
Give the name and the command that run will get. Without a command it warms the configured servers.`,
		Example: `  preheat warm
  preheat warm -c .mcp.json
  preheat warm --name memory --anywhere -- npx -y @modelcontextprotocol/server-memory`,
		RunE: func(cmd *cobra.Command, args []string) error { return a.warm(cmd.Context(), o, args) },
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	o.selection.bind(flags)
	o.server.Bind(flags)
	o.server.Options.Bind(flags)
	flags.BoolVar(&o.anywhere, "anywhere", false, "boot in an empty scratch folder, so that the catalogue serves in every project")
	flags.BoolVar(&o.json, "json", false, "print the outcome as JSON")
	return command
}

func (a *app) warm(ctx context.Context, o warmOptions, command []string) error {
	jobs, err := a.warmJobs(o, command)
	if err != nil {
		return err
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	outcomes := a.runWarmJobs(ctx, jobs)
	if o.json {
		err = printJSON(a.stdout, struct {
			Servers []warmOutcome `json:"servers"`
		}{outcomes})
	} else {
		a.printWarmed(outcomes)
	}
	if err == nil && slices.ContainsFunc(outcomes, warmOutcome.failed) {
		return errUnwell
	}
	return err
}

func (a *app) warmJobs(o warmOptions, command []string) ([]warmJob, error) {
	if len(command) > 0 || o.server.URL != "" {
		if o.selection.configs != nil {
			return nil, badInput(errors.New("give -c or a server of its own, not both"))
		}
		err := finishHere(&o.server, command)
		return []warmJob{{o.server, proxy.WarmOptions{Anywhere: o.anywhere, Client: o.selection.client}}}, err
	}
	entries, err := a.entries(o.selection)
	var jobs []warmJob
	for _, entry := range slices.DeleteFunc(config.Effective(entries), config.Entry.ServesItself) {
		if o.server.Name == "" || o.server.Name == entry.Name {
			job := warmJobFor(entry)
			job.server.Options = job.server.Over(o.server.Options)
			job.options.Anywhere = job.options.Anywhere || o.anywhere
			jobs = append(jobs, job)
		}
	}
	if err == nil && jobs == nil && (o.selection.configs == nil || o.server.Name != "") {
		err = badInput(errors.New("found no server to warm; name a file with -c, or give a command after --"))
	}
	return jobs, err
}

// warmJobFor warms an entry with its client's opening, for wherever that client would run it.
func warmJobFor(entry config.Entry) warmJob {
	server, err := entry.Server() // under the name that its shim has, which need not be its key
	server.Name, server.Broken = cmp.Or(server.Name, entry.Name), err
	job := warmJob{server, proxy.WarmOptions{Anywhere: entry.Anywhere()}}
	if !entry.File.Guessed {
		job.options.Client = entry.Client.ID
	}
	return job
}

// A warmJob is one server to warm.
type warmJob struct {
	server  server.Spec
	options proxy.WarmOptions
}

type warmOutcome struct {
	Server  string  `json:"server"`
	Warm    bool    `json:"warm"`
	Tools   int     `json:"tools"`
	ReadyMS float64 `json:"ready_ms"`
	Cause   string  `json:"cause,omitempty"`

	status server.Status
}

func (o warmOutcome) failed() bool { return !o.Warm }

// warmAll warms servers side by side and prints a line for each.
func (a *app) warmAll(ctx context.Context, jobs []warmJob) (failed int) {
	outcomes := a.runWarmJobs(ctx, jobs)
	a.printWarmed(outcomes)
	return len(slices.DeleteFunc(outcomes, func(o warmOutcome) bool { return o.Warm }))
}

func (a *app) runWarmJobs(ctx context.Context, jobs []warmJob) []warmOutcome {
	host, show := a.host(), a.progress()
	host.Stderr = nil // it is in the log, and in the cause of a failure
	defer show("")
	var (
		mu       sync.Mutex
		outcomes = make([]warmOutcome, len(jobs))
		warming  sync.WaitGroup
	)
	report := func() {
		var left []string
		for i, job := range jobs {
			if outcomes[i].Server == "" {
				left = append(left, job.server.Name)
			}
		}
		show(fmt.Sprintf("warming, %d of %d done: %s", len(jobs)-len(left), len(jobs), strings.Join(left, ", ")))
	}
	report()
	turns := map[string]*sync.Mutex{}
	for i, job := range jobs {
		lane := inspect.Lane(job.server)
		turn := cmp.Or(turns[lane], new(sync.Mutex))
		turns[lane] = turn
		warming.Go(func() {
			turn.Lock()
			defer turn.Unlock()
			status, err := host.Warm(ctx, job.server, job.options)
			outcome := warmOutcome{job.server.Name, err == nil, status.Tools, text.Millis(status.ReadyIn), "", status}
			if err != nil {
				outcome.Cause = err.Error()
			}
			mu.Lock()
			defer mu.Unlock()
			outcomes[i] = outcome
			report()
		})
	}
	warming.Wait()
	return outcomes
}

func (a *app) printWarmed(outcomes []warmOutcome) {
	var rows []row
	for _, o := range outcomes {
		r := row{"warm", o.Server, fmt.Sprintf("%s, ready in %s", text.Count(o.Tools, "tool"), text.Duration(o.status.ReadyIn))}
		if !o.Warm {
			r = row{"fail", o.Server, o.Cause}
		}
		rows = append(rows, r)
	}
	printRows(a.stdout, rows)
}
