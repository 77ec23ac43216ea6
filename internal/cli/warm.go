package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/proxy"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A warmCmd is `preheat warm` with its flags.
type warmCmd struct {
	*app
	server    server.Spec
	selection selection
	anywhere  bool
	json      bool
}

func (a *app) warmCommand() *cobra.Command {
	c := &warmCmd{app: a}
	command := &cobra.Command{
		Use:   "warm [flags] [-- COMMAND [ARG...]]",
		Short: "Start servers once, so that preheat learns their tools",
		Long: `Warm starts servers and stores their tool lists, so that even their first session has the tools at once.
The new lists replace all older ones. Without a command it warms your configured servers.
For a single server, give the same name and command that preheat run will get.

A server from your own config is started twice: in a project that its client trusts, and in an empty folder.
If it offers the same tools in both, preheat uses that list in every project.`,
		Example: `  preheat warm
  preheat warm -c .mcp.json
  preheat warm --name memory -- npx -y @modelcontextprotocol/server-memory`,
		RunE: func(cmd *cobra.Command, args []string) error { return c.run(cmd.Context(), args) },
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	c.selection.bind(flags)
	c.server.Bind(flags)
	c.server.Options.Bind(flags)
	flags.BoolVar(&c.anywhere, "anywhere", false, "start the server only in an empty folder, and use that tool list in every project")
	flags.BoolVar(&c.json, "json", false, "print the outcome as JSON")
	return command
}

func (c *warmCmd) run(ctx context.Context, command []string) error {
	jobs, err := c.jobs(command)
	if err != nil {
		return err
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	outcomes := runWarmJobs(ctx, c.app, jobs)
	if c.json {
		err = printJSON(c.stdout, struct {
			Servers []warmOutcome `json:"servers"`
		}{outcomes})
	} else {
		printWarmed(c.stdout, outcomes)
	}
	if err == nil && slices.ContainsFunc(outcomes, warmOutcome.failed) {
		return errUnwell
	}
	return err
}

type warmOutcome struct {
	Server  string  `json:"server"`
	Warm    bool    `json:"warm"`
	Tools   int     `json:"tools"`
	ReadyMS float64 `json:"ready_ms"`
	Cause   string  `json:"cause,omitempty"`
	// Notes are the limits of a warm server's catalogue.
	Notes []string `json:"notes,omitempty"`

	readyIn time.Duration
}

func (o warmOutcome) failed() bool { return !o.Warm }

// warmAll warms servers side by side and prints a line for each.
func (a *app) warmAll(ctx context.Context, jobs []warmJob) (failed int) {
	outcomes := runWarmJobs(ctx, a, jobs)
	printWarmed(a.stdout, outcomes)
	for _, outcome := range outcomes {
		if outcome.failed() {
			failed++
		}
	}
	return failed
}

// maxWarming is how many servers are booted at once.
const maxWarming = 16

func runWarmJobs(ctx context.Context, a *app, jobs []warmJob) []warmOutcome {
	host := a.host()
	host.Stderr = nil // What a server prints is in its log, and in the cause of a failure.
	progress := newWarmProgress(jobs, a.progress())
	defer progress.show("")

	// The jobs of one lane must not overlap, so each lane takes one place and runs its jobs in turn.
	var order []string
	lanes := map[string][]int{}
	for i, job := range jobs {
		lane := inspect.Lane(job.server)
		if lanes[lane] == nil {
			order = append(order, lane)
		}
		lanes[lane] = append(lanes[lane], i)
	}
	outcomes := make([]warmOutcome, len(jobs))
	began := time.Now()
	places := make(chan struct{}, maxWarming)
	var warming sync.WaitGroup
	for _, lane := range order {
		places <- struct{}{}
		warming.Go(func() {
			defer func() { <-places }()
			for _, i := range lanes[lane] {
				outcomes[i] = jobs[i].run(ctx, host, began)
				progress.done(jobs[i])
			}
		})
	}
	warming.Wait()
	return outcomes
}

func (j warmJob) run(ctx context.Context, host proxy.Host, began time.Time) warmOutcome {
	outcome := warmOutcome{Server: j.server.Name, Cause: j.skipped}
	if ctx.Err() != nil {
		outcome.Cause = context.Cause(ctx).Error()
	}
	if outcome.Cause != "" {
		return outcome
	}
	j.options.Since = began
	warmed, err := host.Warm(ctx, j.server, j.options)
	outcome.Tools = warmed.Tools
	outcome.ReadyMS = text.Millis(warmed.ReadyIn)
	outcome.readyIn = warmed.ReadyIn
	if err != nil {
		outcome.Cause = err.Error()
		return outcome
	}
	outcome.Warm = true
	switch {
	case warmed.FollowsFolder:
		outcome.Notes = append(outcome.Notes, "What it offers depends on the project, so the first session in a new project waits for it.")
	case warmed.Unconfirmed:
		outcome.Notes = append(outcome.Notes, "What it offers may depend on the project, so the next session in a new project waits for it. "+
			"If it does not depend on that, run: preheat warm --anywhere --name "+text.Word(j.server.Name))
	}
	if warmed.UpdateErr != nil {
		outcome.Notes = append(outcome.Notes, "It was not updated: "+warmed.UpdateErr.Error())
	}
	return outcome
}

// A warmProgress shows which servers are still being warmed.
type warmProgress struct {
	show  func(string)
	total int

	mu   sync.Mutex
	left []string
}

func newWarmProgress(jobs []warmJob, show func(string)) *warmProgress {
	p := &warmProgress{show: show, total: len(jobs)}
	for _, job := range jobs {
		p.left = append(p.left, job.server.Name)
	}
	p.update()
	return p
}

func (p *warmProgress) done(job warmJob) {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.left, job.server.Name)
	p.left = slices.Delete(p.left, i, i+1)
	p.update()
}

func (p *warmProgress) update() {
	p.show(fmt.Sprintf("warming, %d of %d done: %s", p.total-len(p.left), p.total, strings.Join(p.left, ", ")))
}

func printWarmed(w io.Writer, outcomes []warmOutcome) {
	var rows []row
	for _, o := range outcomes {
		if o.failed() {
			rows = append(rows, row{"fail", o.Server, o.Cause})
			continue
		}
		rows = append(rows, row{"warm", o.Server, fmt.Sprintf("%s, ready in %s", text.Count(o.Tools, "tool"), text.Duration(o.readyIn))})
		for _, note := range o.Notes {
			rows = append(rows, row{"", "", note})
		}
	}
	printRows(w, rows)
}
