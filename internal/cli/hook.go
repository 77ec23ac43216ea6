package cli

import (
	"errors"
	"io"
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
	prompt   bool
}

func (a *app) hookCommand() *cobra.Command {
	var o hookOptions
	claude := &cobra.Command{
		Use:   "claude",
		Short: "Make Claude Code's first prompt wait until its tools are listed",
		Long: `Claude Code runs this command as its SessionStart hook, which preheat install adds for you. It waits up to 2 s for
the session's servers to list their tools. With --need or --agent it also waits until those servers are ready.
It tells you and the model about servers that are missing, and always exits with 0.

With --prompt it is the UserPromptSubmit hook, which does not wait. It shows you one line for
each server that has failed, or whose tools have changed, since your last prompt.`,
		Example: `  preheat hook claude
  preheat hook claude --need db,github --deadline 30s`,
		Run: func(_ *cobra.Command, args []string) { printHookReply(a.stdout, o.answer(a.stdin, a.home(), args)) },
	}
	flags := claude.Flags()
	flags.StringSliceVar(&o.need, "need", nil, "wait until the servers with these `names` are ready")
	flags.StringVar(&o.agent, "agent", "", "wait for the servers that the agent or skill in this `file` uses")
	flags.Var((*server.Duration)(&o.deadline), "deadline", "wait no longer than this (default: worked out from each server's earlier starts)")
	flags.BoolVar(&o.prompt, "prompt", false, "only report what has happened to the servers since the last prompt")
	claude.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		printHookReply(a.stdout, hook.Report(nil, err)) // a typing slip in a settings file must not fail every session
		return nil
	})
	command := &cobra.Command{
		Use:     "hook COMMAND",
		Short:   "Tell Claude Code about its servers, as a hook",
		Example: "  preheat hook claude",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return badInput(errors.New("hook needs the name of a client, as in: preheat hook claude"))
		},
	}
	command.AddCommand(claude)
	return command
}

func (o hookOptions) answer(stdin io.Reader, home state.Dir, args []string) hook.Reply {
	began := time.Now()
	client := hook.ReadClient(stdin)
	if o.prompt || client.Prompting {
		return client.News(home)
	}
	_ = os.Chdir(client.Folder) // failing that, the working folder is the best guess
	gate := hook.Gate{Client: client, Need: o.need, Deadline: o.deadline}
	problem := gate.Configure(home, o.agent)
	if len(args) > 0 {
		problem = errors.Join(problem, errors.New("the hook takes no arguments; name servers with --need a,b"))
	}
	missing := gate.Wait(began)
	told := began
	if len(missing) > 0 { // the next prompt need not repeat what this reply says
		told = time.Now()
	}
	client.BeginNews(home, gate.Homes, told)
	return hook.Report(missing, problem)
}

func printHookReply(w io.Writer, reply hook.Reply) {
	if reply != (hook.Reply{}) {
		_ = printJSON(w, reply) // a client that has gone needs no reply
	}
}
