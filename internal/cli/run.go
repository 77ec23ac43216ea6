package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/proxy"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

func (a *app) runCommand() *cobra.Command {
	var server server.Spec
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Stand in front of one MCP server, on stdio",
		Long: `Run is the shim that a client starts in place of a server. It lists the tools from disk at once,
boots the server meanwhile, holds calls until it is ready, and restarts it if it dies.`,
		Example: `  preheat run --name files -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  preheat run --name docs --url https://docs.example.com/mcp`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := finishHere(&server, args); err != nil {
				return err
			}
			return a.converse(cmd.Context(), func(out jsonrpc.Sink) *session.Session { return a.host().Shim(server, out) })
		},
	}
	command.Flags().SetInterspersed(false)
	server.Bind(command.Flags())
	server.Options.Bind(command.Flags())
	return command
}

// finishHere completes a server from the command line, to run in this folder and environment.
func finishHere(server *server.Spec, command []string) error {
	if err := server.Finish(command); err != nil {
		return badInput(err)
	}
	server.Dir, _ = os.Getwd() // a folder that is gone is the server's business, as it would be without us
	server.Env = os.Environ()
	return nil
}

func (a *app) host() proxy.Host {
	return proxy.Host{Home: a.home(), Stderr: a.stderr, Executable: executable(), Clients: config.MCPClients()}
}

// converse serves one client on stdio, until it leaves.
func (a *app) converse(ctx context.Context, open func(out jsonrpc.Sink) *session.Session) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// Watching takes threads, which can wait for the first replies. Until then a signal ends us
	// outright, and the guardian sees to any server.
	if signal.Ignored(os.Interrupt) { // in a script's background job it would be lost instead
		ctx, stop = interruptible(ctx)
		defer stop()
	}
	defer time.AfterFunc(10*time.Millisecond, func() {
		defer stop()
		// With a handler, a write to a client that has gone is an error rather than our death.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		interrupted, _ := interruptible(ctx)
		select {
		case <-interrupted.Done():
		case <-proc.ParentGone():
		}
	}).Stop()
	defer time.AfterFunc(100*time.Millisecond, proc.Shed).Stop()
	out := jsonrpc.NewWriter(proc.Widening(os.Stdout))
	conversation := open(out)
	err := conversation.Serve(ctx, proc.Widening(os.Stdin), out)
	finish(conversation, out)
	if exit := (*transport.ExitError)(nil); errors.As(err, &exit) && exit.Status != 0 {
		return exitError{status: exit.Status, err: err}
	}
	return err
}

// finish ends the servers and writes their last answers, unless the client no longer reads.
func finish(conversation *session.Session, out *jsonrpc.Writer) {
	finished := make(chan struct{})
	go func() {
		conversation.Close()
		_ = out.Finish() // there is nobody left to tell
		close(finished)
	}()
	select {
	case <-finished:
	case <-time.After(5 * time.Second): // a server gets four
	}
}
