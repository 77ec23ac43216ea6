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
	"github.com/preheat-mcp/preheat/internal/state/overrides"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

const (
	// watchDelay is how long the first replies have the processor before signals are watched, which
	// takes threads. Until then a signal ends preheat outright, and the guardian ends any server.
	watchDelay = 10 * time.Millisecond
	// closeLimit is how long a session may take to close. A server gets four of these seconds.
	closeLimit = 5 * time.Second
)

func (a *app) runCommand() *cobra.Command {
	var spec server.Spec
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run one MCP server through preheat",
		Long: `A client starts this command in place of a server, and preheat install sets that up for you. It lists the
server's tools from disk at once and starts the server meanwhile. It holds calls until the server is
ready, and restarts the server if it dies.`,
		Example: `  preheat run --name memory -- npx -y @modelcontextprotocol/server-memory
  preheat run --name docs --url https://docs.example.com/mcp`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := finishHere(&spec, args); err != nil {
				return err
			}
			if spec.URL != "" {
				if err := config.CheckURL(spec.Name, spec.URL); err != nil {
					return err
				}
			}
			return a.run(cmd.Context(), spec)
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	spec.Bind(flags)
	spec.Options.Bind(flags)
	spec.Wrapping.Bind(flags)
	return command
}

// finishHere completes a server from the command line, to run in this folder and environment.
func finishHere(spec *server.Spec, command []string) error {
	if err := spec.Finish(command); err != nil {
		return badInput(err)
	}
	spec.Dir, _ = os.Getwd() // A folder that is gone is the server's business, as it would be without preheat.
	spec.Env = os.Environ()
	if err := spec.ExpandHeaders(); err != nil {
		return badInput(err)
	}
	return nil
}

// run is the shim for one server.
func (a *app) run(ctx context.Context, spec server.Spec) error {
	spec, off := overrides.Apply(spec, a.home())
	if off && spec.URL == "" {
		return runDirect(spec.Command)
	}
	return serveStdio(ctx, func(out jsonrpc.Sink) *session.Session { return a.host().Shim(spec, out) })
}

func (a *app) host() proxy.Host {
	return proxy.Host{Home: a.home(), Stderr: a.stderr, Executable: executable(), Clients: config.MCPClients()}
}

// serveStdio serves one client on stdio, until it leaves.
func serveStdio(ctx context.Context, open func(out jsonrpc.Sink) *session.Session) error {
	ctx, stop := untilClientLeaves(ctx)
	defer stop()
	out := jsonrpc.NewWriter(proc.Widening(os.Stdout))
	s := open(out)
	err := s.Serve(ctx, proc.Widening(os.Stdin), out)
	closeSession(ctx, s, out)
	if exit, ok := errors.AsType[*transport.ExitError](err); ok && exit.Status != 0 {
		return exitError{status: exit.Status, err: err}
	}
	return err
}

// untilClientLeaves returns a context that ends on a signal, or when the parent process is gone.
func untilClientLeaves(ctx context.Context) (context.Context, context.CancelFunc) {
	// A script's background job ignores interrupts, so one that came before the delay would be lost.
	stopEarlyWatch := func() {}
	if signal.Ignored(os.Interrupt) {
		ctx, stopEarlyWatch = interruptible(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	watch := time.AfterFunc(watchDelay, func() {
		survivePipeErrors()
		interrupted, _ := interruptible(ctx) // Later signals stay caught, so that they do not cut the closing short.
		select {
		case <-interrupted.Done():
			cancel(context.Cause(interrupted))
		case <-proc.ParentGone():
			cancel(errors.New("the process that started preheat is gone"))
		}
	})
	return ctx, func() {
		watch.Stop()
		cancel(nil)
		stopEarlyWatch()
	}
}

// survivePipeErrors makes a write to a reader that has gone an error, where it would end the process.
func survivePipeErrors() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

// closeSession ends the servers and writes their last answers. A client may take as long as it
// likes to read those, as a pager does, unless it has left.
func closeSession(untilLeft context.Context, s *session.Session, out *jsonrpc.Writer) {
	limit, cancel := context.WithTimeout(context.WithoutCancel(untilLeft), closeLimit)
	defer cancel()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		s.Close()
	}()
	select {
	case <-closed:
	case <-limit.Done():
	}
	session.AwaitReader(untilLeft, out)
	session.AwaitReader(limit, out)
}
