package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/inspect/doctor"
	"github.com/preheat-mcp/preheat/internal/inspect/report"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A target is what doctor and profile look at: config files, or one server from the command line.
type target struct {
	selection
	server server.Spec
}

func (t *target) bind(flags *pflag.FlagSet) {
	flags.SetInterspersed(false)
	t.selection.bind(flags)
	t.server.Bind(flags)
}

// single completes the server from the command line, and reports whether there is one.
func (t *target) single(command []string) (bool, error) {
	switch {
	case len(command) == 0 && t.server.URL == "" && t.server.Name != "":
		return false, badInput(errors.New("--name can only be used with a command after -- or with --url"))
	case len(command) == 0 && t.server.URL == "":
		return false, nil
	case len(t.configs) > 0 || t.client != "" || t.project:
		return false, badInput(errFilesAndServer)
	}
	shim, err := config.ParseShim(command) // it may have been pasted from a wrapped entry
	if err != nil {
		return false, badInput(err)
	}
	if shim != nil {
		t.server = shim.Spec
		command = shim.Command
	}
	return true, finishHere(&t.server, command)
}

// dropSpares ends the entries' unused kept processes, whose port or lock a direct start may need.
// It also waits for a start that the keeper is still finishing, which must not run twice at once.
func (a *app) dropSpares(ctx context.Context, entries []config.Entry) {
	var servers []server.Spec
	for _, e := range entries {
		spec, err := e.Server()
		if err == nil {
			servers = append(servers, spec)
		}
	}
	release(ctx, a.keeper(), servers, "the server is being checked or measured")
	for _, spec := range servers {
		own := a.keeper()
		own.Home = own.Home.For(spec)
		own.AwaitBoot(ctx, spec)
	}
}

var (
	errNoTime         = errors.New("--timeout must be at least 1ms")
	errFilesAndServer = errors.New("give either config files or one server's command or URL, not both")
)

// A checkup is one run of the doctor command.
type checkup struct {
	*app
	target
	timeout time.Duration
	json    bool
}

func (a *app) doctorCommand() *cobra.Command {
	c := checkup{app: a, timeout: 20 * time.Second}
	command := &cobra.Command{
		Use:   "doctor [flags] [-- COMMAND [ARG...]]",
		Short: "Start your servers once, and report what is wrong with them",
		Long: `Doctor starts your configured servers side by side and lists their tools. For each problem it shows the
evidence and how to fix it. It ends with how many servers are covered, which means that an agent has
their tools on the first prompt. To check a single server, give its command after --.

Doctor calls no tool and changes no config. It exits with 1 if it finds an error.`,
		Example: `  preheat doctor
  preheat doctor -c .mcp.json --json
  preheat doctor -- npx -y @modelcontextprotocol/server-memory`,
		RunE: func(cmd *cobra.Command, args []string) error { return c.doctor(cmd.Context(), args) },
	}
	c.bind(command.Flags())
	command.Flags().Var((*server.Duration)(&c.timeout), "timeout", "end the whole check after this long")
	command.Flags().BoolVar(&c.json, "json", false, "print the findings as JSON")
	return command
}

func (c *checkup) doctor(ctx context.Context, command []string) error {
	if c.timeout < time.Millisecond {
		return badInput(errNoTime)
	}
	ctx, stop := interruptible(ctx)
	defer stop()
	found, err := c.examine(ctx, command)
	if err != nil {
		return err
	}
	if c.json {
		err = printJSON(c.stdout, found)
	} else {
		report.Findings(c.stdout, found, columns(c.stdout))
	}
	if err == nil && (found.Failed() || found.Interrupted) {
		return errUnwell
	}
	return err
}

func (c *checkup) examine(ctx context.Context, command []string) (doctor.Report, error) {
	end := time.Now().Add(c.timeout)
	single, err := c.single(command)
	if err != nil {
		return doctor.Report{}, err
	}
	host := c.host()
	options := doctor.Options{Home: c.home(), Direct: host.Direct, IsWarm: host.IsWarm, Limit: c.timeout, Progress: c.progress()}
	defer options.Progress("")
	if single {
		return doctor.ExamineOne(ctx, c.server, options), nil
	}
	files, err := c.filesAndPlugins()
	if err != nil {
		return doctor.Report{}, err
	}
	covered := c.coverage(c.selection)
	preparing, cancel := context.WithTimeout(ctx, c.timeout/2) // the other half is left for the servers
	defer cancel()
	c.dropSpares(preparing, config.Effective(config.Entries(files)))
	options.Limit = time.Until(end)
	found := doctor.Examine(ctx, files, options)
	found.Coverage = &covered
	return found, nil
}
