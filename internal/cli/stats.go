package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/inspect/report"
	"github.com/preheat-mcp/preheat/internal/inspect/stats"
)

const day = 24 * time.Hour

type statsOptions struct {
	name  string
	since period
	json  bool
	html  string
}

func (a *app) statsCommand() *cobra.Command {
	o := statsOptions{since: period(30 * day)}
	command := &cobra.Command{
		Use:   "stats [NAME]",
		Short: "Show which servers and tools you use, how slow they are and what fails",
		Long: `Stats reads what your sessions have recorded, and starts no server. It shows how much each server and tool
is used, how long starts and calls take, what fails, what the tools cost in context and how they have changed.
With a server's name it shows all of its tools. No argument or result of a call is ever recorded.`,
		Example: `  preheat stats
  preheat stats github --since 7d
  preheat stats --html stats.html`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeServerName,
		RunE: func(_ *cobra.Command, args []string) error {
			o.name = cmp.Or(args...)
			return a.stats(o)
		},
	}
	flags := command.Flags()
	flags.Var(&o.since, "since", "go back this far, such as 90m, 12h or 7d; the record keeps 90 days")
	flags.BoolVar(&o.json, "json", false, "print the figures as JSON")
	flags.StringVar(&o.html, "html", "", "also write a self-contained page to this `file`")
	return command
}

func (a *app) stats(o statsOptions) error {
	err := checkTarget("--html", o.html)
	if err != nil {
		return badInput(err)
	}
	now := time.Now()
	recorded, err := stats.Read(a.home(), o.name, now.Add(-time.Duration(o.since)))
	if err != nil {
		return badInput(err)
	}
	if len(recorded.Servers) == 0 && o.name != "" && !a.hasRun(o.name) {
		return a.errUnknownServer(o.name)
	}
	switch {
	case o.json:
		err = printJSON(a.stdout, recorded)
	case len(recorded.Servers) == 0:
		fmt.Fprintf(a.stdout, "Nothing was recorded in the last %s.\nSessions are recorded once their servers run through preheat: see preheat install.\n", &o.since)
	default:
		report.Stats(a.stdout, recorded, o.name != "", columns(a.stdout), now)
	}
	return errors.Join(err, save(o.html, func() []byte { return report.StatsPage(recorded, now) }))
}

// A period is a flag's length of time, which may be given in days.
type period time.Duration

func (p *period) Set(s string) error {
	length, err := time.ParseDuration(s)
	days, inDays := strings.CutSuffix(s, "d")
	if inDays {
		length, err = time.ParseDuration(days + "h")
		length = 24 * min(length, 10*365*time.Hour) // bounded, so that it cannot overflow
	}
	if err != nil || length <= 0 {
		return errors.New("give a time with its unit, such as 90m, 12h or 7d")
	}
	*p = period(length)
	return nil
}

func (p *period) String() string {
	length := time.Duration(*p)
	if length%day == 0 {
		return strconv.Itoa(int(length/day)) + "d"
	}
	return length.String()
}

func (*period) Type() string { return "duration" }
