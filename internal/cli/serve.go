package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A serveCmd is `preheat serve` with its flags.
type serveCmd struct {
	*app
	selection selection
	need      need
	defaults  server.Options
	bare      bool
	http      httpOptions
}

func (a *app) serveCommand() *cobra.Command {
	c := &serveCmd{app: a}
	command := &cobra.Command{
		Use:   "serve [-c FILE]",
		Short: "Offer all the servers in a config as one MCP server",
		Long: `Serve is a gateway: one MCP server, on stdio or HTTP, that offers the tools of every configured server under
names such as server__tool. The first tool list waits only for required servers whose tools preheat has not
learned yet. All servers are required, unless you give --need or --agent.

The flags for each server apply to the entries that do not give their own.`,
		Example: `  preheat serve -c servers.json
  preheat serve -c servers.json --need files,db --deny '*delete*'
  preheat serve -c servers.json --http 8931`,
		Args: noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.serve(cmd.Context()) },
	}
	flags := command.Flags()
	c.selection.bind(flags)
	c.need.bind(flags)
	flags.BoolVar(&c.bare, "bare", false, "keep names as the servers give them; only those that collide get a prefix")
	c.http.bind(flags)
	c.defaults.Bind(flags)
	return command
}

func (c *serveCmd) serve(ctx context.Context) error {
	servers, required, err := c.gatedServers(c.selection, c.need, c.defaults)
	if err != nil {
		return err
	}
	if err := markServing(servers, c.selection); err != nil {
		return err
	}
	for _, spec := range servers {
		if spec.Broken != nil {
			c.warnf("%v", spec.Broken)
		}
	}
	options := session.Options{Bare: c.bare, Need: required, Warn: func(line string) { c.warnf("%s", line) }}
	if c.http.enabled() {
		return c.serveHTTP(ctx, servers, options)
	}
	return serveStdio(ctx, func(out jsonrpc.Sink) *session.Session { return c.host().Gateway(servers, options, out) })
}

// markServing tells the servers which gateways they run under. An entry can lead back to its own
// gateway through a script or a second file, and that loop must end before it fills the machine.
func markServing(servers []server.Spec, sel selection) error {
	files := []string{sel.client}
	for _, path := range sel.configs {
		path, _ = filepath.Abs(path)
		files = append(files, path)
	}
	own := server.Digest(files...)[:12]
	above := strings.Fields(os.Getenv(server.Serving))
	if slices.Contains(above, own) {
		return errors.New("this entry points back at the gateway that started it, so it is not run")
	}
	mark := server.Serving + "=" + strings.Join(append(above, own), " ")
	for i := range servers {
		servers[i].Env = append(slices.Clip(servers[i].Env), mark)
	}
	return nil
}
