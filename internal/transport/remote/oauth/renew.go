package oauth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/preheat-mcp/preheat/internal/state"
)

// A Helper passes request to [ServeRenewal] in another process, and returns what that wrote.
//
// A refresh token may work only once, so all others must wait for whoever is spending it. If that
// were a shim, Ctrl-Z would stall every other session, and a kill would lose the login.
type Helper func(request []byte) (response []byte)

// A renewal asks for a login's next tokens.
type renewal struct {
	Home state.Dir `json:"home"`
	Key  string    `json:"key"`
	// ID and Refreshes are those of the record that Grant came from. If it has changed, there is nothing to do.
	ID        string `json:"id"`
	Refreshes int    `json:"refreshes"`
	Grant     grant  `json:"grant"`

	LockWait time.Duration `json:"lock_wait"`
	SaveOnly bool          `json:"save_only"` // Grant is renewed already, but could not be saved then
}

// An outcome is the answer to a [renewal].
type outcome struct {
	Grant   *grant `json:"grant"` // nil if this renewal got no tokens
	Saved   bool   `json:"saved"`
	Error   string `json:"error"`
	Refused bool   `json:"refused"` // the error is the authorization server's last word
}

// ServeRenewal is the work of a [Helper]'s process.
func ServeRenewal(ctx context.Context, in io.Reader, out io.Writer, transport http.RoundTripper) error {
	var r renewal
	if err := json.NewDecoder(in).Decode(&r); err != nil {
		return fmt.Errorf("read the login to renew: %w", err)
	}
	return json.NewEncoder(out).Encode(r.run(ctx, transport))
}

// runWith has helper do the renewal. This process does it if there is none, or if it gave no
// answer, as when the binary has been removed.
func (r renewal) runWith(ctx context.Context, helper Helper, transport http.RoundTripper) outcome {
	if helper != nil {
		request, _ := json.Marshal(r)
		var answer outcome
		if err := json.Unmarshal(helper(request), &answer); err == nil {
			return answer
		}
	}
	return r.run(ctx, transport)
}

// run renews and saves under the lock. Nothing cancels it, since the answer holds the only next refresh token.
func (r renewal) run(ctx context.Context, transport http.RoundTripper) outcome {
	ctx = context.WithoutCancel(ctx)
	account := Account{home: r.Home, key: r.Key}
	var result outcome
	err := account.locked(ctx, r.LockWait, func(stored record) error {
		if stored.ID != r.ID || stored.Refreshes != r.Refreshes {
			return nil
		}
		if !r.SaveOnly {
			if err := account.withRoomReserved(func() error { return r.Grant.refresh(ctx, transport) }); err != nil {
				return err
			}
		}
		result.Grant = &r.Grant
		stored.Refreshes++
		_, err := account.save(ctx, stored, r.Grant)
		result.Saved = err == nil
		return err
	})
	if err != nil {
		result.Error = err.Error()
		_, result.Refused = errors.AsType[*refusalError](err)
	}
	return result
}

// reservedRoom is more than a record takes, with the longest of tokens.
const reservedRoom = 32 << 10

// withRoomReserved runs spend only if there is room on the disk for the tokens that it will get.
func (a Account) withRoomReserved(spend func() error) error {
	name := a.key + ".room"
	if err := a.home.Write(folder, name, make([]byte, reservedRoom)); err != nil {
		return fmt.Errorf("its new tokens could not have been saved: %w", err)
	}
	defer func() { _ = os.Remove(a.home.Path(folder, name)) }() // the next renewal replaces one that stays
	return spend()
}

// A refusalError is an authorization server's final no to a refresh token.
type refusalError struct{ *oauth2.RetrieveError }

func (r *refusalError) Error() string {
	return fmt.Sprintf("its renewal was refused (HTTP %d %s)", r.Response.StatusCode, r.ErrorCode)
}

// mayBeOverResource reports whether the fault may lie in the resource parameter, and not in the token or the client.
func (r *refusalError) mayBeOverResource() bool {
	return r.ErrorCode != "invalid_grant" && r.ErrorCode != "invalid_client" ||
		strings.Contains(strings.ToLower(r.ErrorDescription), "resource")
}

// refresh spends the refresh token. MCP wants the resource named in every token request, but some
// providers refuse that in a refresh.
func (g *grant) refresh(ctx context.Context, transport http.RoundTripper) error {
	params := url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.Refresh}, "resource": {g.Resource}}
	err := g.requestToken(ctx, transport, params)
	if refusal, ok := errors.AsType[*refusalError](err); ok && refusal.mayBeOverResource() {
		params.Del("resource")
		return g.requestToken(ctx, transport, params)
	}
	return err
}

func (g *grant) requestToken(ctx context.Context, transport http.RoundTripper, params url.Values) error {
	// Unlike oauth2.Config, this can send further parameters with a refresh.
	request := clientcredentials.Config{
		ClientID: g.Client.ID, ClientSecret: g.Client.Secret, TokenURL: g.TokenURL, AuthStyle: g.AuthStyle, EndpointParams: params,
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, newClient(transport)))
	if err == nil {
		g.setToken(token)
		return nil
	}
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered {
		return err
	}
	status := answer.Response.StatusCode
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout {
		return fmt.Errorf("its authorization server answered HTTP %d", status)
	}
	return &refusalError{answer}
}
