package remote

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth"
)

// unauthorized acts on a 401 that no fresh token has mended. Some servers answer so for a session
// that they have forgotten, so credentials that worked before get one new session.
func (c *conn) unauthorized(x *exchange, r *statusError) {
	var why error = r
	earlier := c.previousLoss()
	if earlier == nil && r.inSession && r.credentialed {
		c.loseSession(x.Method, r)
		return
	}
	if earlier != nil {
		if first, ok := errors.AsType[*statusError](earlier.cause); ok && first.status == http.StatusUnauthorized {
			why = fmt.Errorf("%w, in a new session too: either the credentials are no longer good, or the server does not keep its sessions", r)
		}
	}
	if c.tokens == nil {
		c.end(fmt.Errorf("%w; check the credentials in its Authorization header or URL", why))
		return
	}
	c.tokens.Challenged(r.header)
	c.end(c.needsLogin(fmt.Errorf("it %w", why)))
}

// insufficientScope acts on a request that needs more than the login allows. Where that is one call,
// the session stays good for the others.
func (c *conn) insufficientScope(x *exchange, r *statusError) {
	c.tokens.Challenged(r.header)
	scopes := text.Clip(text.Line(strings.Join(oauth.ChallengeIn(r.header).Scopes, " ")), 200)
	err := c.needsLogin(fmt.Errorf("it wants more access than was granted (scope %q)", scopes))
	if describesServer(x.Method) {
		c.end(err)
		return
	}
	c.fail(x, errors.New(err.Error())) // ErrNeedsLogin would announce the end of the link
}

func (c *conn) needsLogin(why error) error {
	return fmt.Errorf("%w: %w; run `%s`", transport.ErrNeedsLogin, why, c.loginCommand())
}

// loginCommand names the server by its URL, which needs no config, unless that holds a secret.
func (c *conn) loginCommand() string {
	target := c.server.URL
	if c.secrets.Holds([]byte(target)) {
		target = c.server.Name
	}
	command := "preheat login "
	if user, _ := os.UserHomeDir(); c.home != "" && string(c.home) != filepath.Join(user, ".preheat") {
		command += "--home " + text.Word(string(c.home)) + " "
	}
	if strings.HasPrefix(target, "-") {
		command += "-- "
	}
	return command + text.Word(target)
}
