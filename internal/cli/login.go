package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport/remote"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth"
)

// clientSecretVariable holds what would show in the process list as a flag.
const clientSecretVariable = "PREHEAT_CLIENT_SECRET"

type loginCmd struct {
	*app
	selection selection
	oauth     oauth.Options
	port      uint16
	noBrowser bool
	logout    bool
	renew     bool
}

func (a *app) loginCommand() *cobra.Command {
	c := &loginCmd{app: a}
	command := &cobra.Command{
		Use:   "login [flags] NAME|URL",
		Short: "Sign in to a remote server",
		Long: `Login signs in to a remote server with OAuth, for every session that reaches its URL through preheat.
Running sessions use the new login on their next call. If the server's config entry names
scopes, a client or a redirect address, the login uses those.

If this machine has no browser, open the printed address on another one, sign in, and paste
the address of the last page back here.`,
		Example: `  preheat login https://mcp.example.com/mcp
  preheat login --no-browser tickets
  preheat login --logout tickets`,
		Args: func(cmd *cobra.Command, args []string) error {
			if c.renew {
				return nil
			}
			if len(args) == 0 {
				return errors.New("login needs the name or the URL of a remote server")
			}
			return atMostOneServer(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if c.renew {
				return remote.ServeRenewal(cmd.Context(), c.stdin, c.stdout)
			}
			return c.run(cmd.Context(), args[0])
		},
	}
	flags := command.Flags()
	c.selection.bind(flags)
	flags.BoolVar(&c.logout, "logout", false, "forget the login")
	flags.BoolVar(&c.noBrowser, "no-browser", false, "print the address to sign in at, and open nothing")
	flags.BoolVar(&c.oauth.NoKeyring, "no-keyring", false, "keep the tokens in a private file even if there is a keyring")
	flags.StringVar(&c.oauth.Client.ID, "client-id", "", "sign in as the registered client with this `id` or metadata URL; put its secret in $"+clientSecretVariable)
	flags.StringVar(&c.oauth.Client.Redirect, "redirect-url", "", "send the browser back to this `address`, such as http://localhost:8080/callback (default http://127.0.0.1/callback)")
	flags.Uint16Var(&c.port, "port", 0, "wait for the browser on this `port` (default: that of the redirect address, or any free one)")
	flags.StringSliceVar(&c.oauth.Scopes, "scope", nil, "ask for this `scope` besides those that the server names; may be repeated")
	flags.BoolVar(&c.renew, remote.RenewFlag, false, "")
	flags.Lookup(remote.RenewFlag).Hidden = true
	return command
}

func (c *loginCmd) run(ctx context.Context, target string) error {
	server, err := c.remoteServer(target)
	if err != nil {
		return err
	}
	h := c.home().For(server)
	name := text.Line(server.Name)
	ctx, stop := interruptible(ctx)
	defer stop()
	if c.logout {
		return c.signOut(ctx, oauth.At(h, server.URL), name)
	}
	c.oauth.Client.Port = int(c.port)
	if c.oauth.Client.ID != "" || server.OAuth.ClientID != "" {
		c.oauth.Client.Secret = os.Getenv(clientSecretVariable)
	}
	pasted := make(chan string)
	c.oauth.Pasted = pasted
	c.oauth.Mistake = func(err error) { c.warnf("%v", err) }
	c.oauth.Visit = func(address string) {
		fmt.Fprintf(c.stderr, "Sign in to %s at:\n\n  %s\n\n", name, text.Line(address))
		fmt.Fprintln(c.stderr, "If the browser is on another machine, its last page will not load.\nPaste the address of that page here.")
		go c.readPasted(ctx, pasted)
		if !c.noBrowser {
			openBrowser(address)
		}
	}
	receipt, err := remote.Login(ctx, server, h, c.oauth)
	if err != nil {
		return fmt.Errorf("%s %w", name, err)
	}
	where := "the keyring"
	if receipt.File != "" {
		where = receipt.File
	}
	if len(receipt.Scopes) > 0 {
		name += " (" + text.Line(strings.Join(receipt.Scopes, ", ")) + ")"
	}
	c.say("Signed in to %s. The tokens are in %s.", name, where)
	return nil
}

func (c *loginCmd) signOut(ctx context.Context, account oauth.Account, name string) error {
	was, err := account.Logout(ctx)
	switch {
	case err != nil:
		return err
	case was:
		fmt.Fprintf(c.stdout, "Signed out of %s.\n", name)
	default:
		fmt.Fprintf(c.stdout, "There is no login for %s.\n", name)
	}
	return nil
}

// remoteServer returns the server at a URL, or the configured one of that name.
func (c *loginCmd) remoteServer(target string) (server.Spec, error) {
	if strings.Contains(target, "://") {
		return serverAt(c.selection, target)
	}
	servers, err := c.servers(c.selection)
	if err != nil {
		return server.Spec{}, err
	}
	i := slices.IndexFunc(servers, func(s server.Spec) bool { return s.Name == target })
	switch {
	case i < 0:
		return server.Spec{}, badInput(fmt.Errorf("no server is named %q; give its URL, or its config with -c or --project", secret.Mask(target)))
	case servers[i].URL == "":
		return server.Spec{}, badInput(fmt.Errorf("%s is a local server, which takes its credentials from its environment", target))
	}
	return servers[i], nil
}

// serverAt returns the server at a URL, with what an entry for that URL says about signing in.
// One login serves them all, so an entry's limits hold however the server is named.
func serverAt(sel selection, address string) (server.Spec, error) {
	s := server.Spec{URL: address}
	if err := s.Finish(nil); err != nil {
		return s, badInput(errors.New("the URL must be an http:// or https:// address"))
	}
	files, err := sel.files()
	if err != nil && len(sel.configs) > 0 {
		return s, err
	}
	for _, file := range files {
		for _, configured := range config.Servers(file.Entries) {
			if configured.URL == address && !configured.OAuth.IsZero() {
				s.OAuth = configured.OAuth
				return s, nil
			}
		}
	}
	return s, nil
}

// readPasted passes on the lines of stdin that are not blank.
func (c *loginCmd) readPasted(ctx context.Context, pasted chan<- string) {
	for lines := bufio.NewScanner(c.stdin); lines.Scan(); {
		if strings.TrimSpace(lines.Text()) == "" {
			continue
		}
		select {
		case pasted <- lines.Text():
		case <-ctx.Done():
			return
		}
	}
}

// openBrowser tries to show a web address. The user has been given it, so a failure needs no word.
func openBrowser(address string) {
	argv := []string{"xdg-open", address}
	switch browser := os.Getenv("BROWSER"); {
	case browser != "":
		argv[0] = browser
	case runtime.GOOS == "darwin":
		argv[0] = "open"
	case runtime.GOOS == "windows":
		argv = []string{"rundll32", "url.dll,FileProtocolHandler", address}
	}
	go func() { _ = exec.Command(argv[0], argv[1:]...).Run() }()
}
