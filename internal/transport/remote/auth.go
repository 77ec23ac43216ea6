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
// that they have forgotten, so that gets one new session, unless it asks for a token that was never sent.
func (c *conn) unauthorized(x *exchange, r *statusError) {
	var why error = r
	earlier := c.previousLoss()
	wantsToken := oauth.ChallengeIn(r.header).Bearer
	if earlier == nil && r.inSession && (r.credentialed || !wantsToken) {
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
	if !wantsToken && !c.tokens.SignedIn() && c.server.OAuth.MetadataURL == "" && !c.tokens.OffersLogin(x.ctx) {
		c.end(fmt.Errorf("%w, and offers no login; if it takes a key, check the one in its headers", why))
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
	if len(c.server.OAuth.Scopes) > 0 {
		err = fmt.Errorf("%w, once that scope is among those that its entry allows", err)
	}
	if x.row.DescribesServer() {
		c.end(err)
		return
	}
	c.fail(x, errors.New(err.Error())) // ErrNeedsLogin would announce the end of the link
}

func (e *endpoint) needsLogin(why error) error {
	return fmt.Errorf("%w: %w; run `%s`", transport.ErrNeedsLogin, why, e.loginCommand())
}

// loginCommand names the server by its URL, which needs no config. It takes the name if the URL
// holds a secret, or if the login must not go ahead without what the entry says about it.
func (e *endpoint) loginCommand() string {
	target := e.server.URL
	if e.secrets.Holds([]byte(target)) || !e.server.OAuth.IsZero() {
		target = e.server.Name
	}
	command := "preheat login "
	if user, _ := os.UserHomeDir(); e.home != "" && string(e.home) != filepath.Join(user, ".preheat") {
		command += "--home " + text.Word(string(e.home)) + " "
	}
	if strings.HasPrefix(target, "-") {
		command += "-- "
	}
	return command + text.Word(target)
}
