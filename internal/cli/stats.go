package cli

import (
	"cmp"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/inspect/report"
	"github.com/preheat-mcp/preheat/internal/inspect/stats"
)

const day = 24 * time.Hour

// A statsCmd is `preheat stats` with its flags.
type statsCmd struct {
	*app
	name  string
	since period
	json  bool
	html  string
}

func (a *app) statsCommand() *cobra.Command {
	c := &statsCmd{app: a, since: period(30 * day)}
	command := &cobra.Command{
		Use:   "stats [NAME]",
		Short: "Show which tools you use, how slow they are and what fails",
		Long: `Stats reads what your sessions have recorded, and starts no server. It shows how much you use each server and
tool, how long starts and calls take, what fails, how much of the model's context the tools take up, and how they have changed.
Give a server's name to see all of its tools. The arguments and results of calls are never recorded.`,
		Example: `  preheat stats
  preheat stats github --since 7d
  preheat stats --html stats.html`,
		Args:              atMostOneServer,
		ValidArgsFunction: a.completeServerName,
		RunE: func(_ *cobra.Command, args []string) error {
			c.name = cmp.Or(args...)
			return c.run()
		},
	}
	flags := command.Flags()
	flags.Var(&c.since, "since", "go back this far, such as 90m, 12h or 7d; the record keeps 90 days")
	flags.BoolVar(&c.json, "json", false, "print the figures as JSON")
	flags.StringVar(&c.html, "html", "", "also write a self-contained page to this `file`")
	return command
}

func (c *statsCmd) run() error {
	err := checkTarget("--html", c.html)
	if err != nil {
		return badInput(err)
	}
	now := time.Now()
	recorded, err := stats.Read(c.home(), c.name, now.Add(-time.Duration(c.since)))
	if err != nil {
		return badInput(err)
	}
	if len(recorded.Servers) == 0 && c.name != "" && !hasRun(c.home(), c.name) {
		return errUnknownServer(c.home(), c.name)
	}
	switch {
	case c.json:
		err = printJSON(c.stdout, recorded)
	case len(recorded.Servers) == 0:
		c.say("Nothing was recorded in the last %s. Only servers that run through preheat are recorded, which preheat install sets up.", &c.since)
	default:
		report.Stats(c.stdout, recorded, c.name != "", columns(c.stdout), now)
	}
	return errors.Join(err, save(c.html, func() []byte { return report.StatsPage(recorded, now) }))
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
