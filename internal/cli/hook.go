package cli

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config/hook"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
)

type hookOptions struct {
	need     []string
	agent    string
	deadline time.Duration
}

func (a *app) hookCommand() *cobra.Command {
	var o hookOptions
	claude := &cobra.Command{
		Use:   "claude",
		Short: "Hold Claude Code's first turn until its tools are listed",
		Long: `This is Claude Code's SessionStart hook, which install adds. It returns once that session's shims
have served their catalogues, and after 2 s at most. With --need or --agent it also waits until those
servers are ready. It tells the model and the user about missing servers, and always exits with 0.`,
		Example: `  preheat hook claude
  preheat hook claude --need db,github --deadline 30s`,
		Run: func(_ *cobra.Command, args []string) { a.hookClaude(o, args) },
	}
	flags := claude.Flags()
	flags.StringSliceVar(&o.need, "need", nil, "wait until the servers with these `names` are ready")
	flags.StringVar(&o.agent, "agent", "", "wait for the servers that the agent or skill in this `file` uses")
	flags.Var((*server.Duration)(&o.deadline), "deadline", "how long to wait in all (default: for each server, from its history)")
	claude.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		a.hookReply(nil, err) // a typing slip in a settings file must not fail every session
		return nil
	})
	command := &cobra.Command{
		Use:     "hook claude",
		Short:   "Run as a client's session hook",
		Example: "  preheat hook claude",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return badInput(errors.New("name the client: preheat hook claude"))
		},
	}
	command.AddCommand(claude)
	return command
}

func (a *app) hookClaude(o hookOptions, args []string) {
	began := time.Now()
	gate := hook.Gate{Homes: []state.Dir{a.home()}, Client: hook.ReadClient(a.stdin), Need: o.need, Deadline: o.deadline}
	_ = os.Chdir(gate.Client.Folder) // failing that, the working folder is the best guess
	problem := gate.Configure(o.agent)
	if len(args) > 0 {
		problem = errors.Join(problem, errors.New("it takes no arguments; give servers as --need a,b"))
	}
	a.hookReply(gate.Wait(began), problem)
}

func (a *app) hookReply(missing []server.Missing, problem error) {
	if reply, ok := hook.Tell(missing, problem); ok {
		_ = printJSON(a.stdout, reply) // a client that has gone needs no reply
	}
}
