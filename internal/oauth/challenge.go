package oauth

import (
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// A Challenge is what a server said about bearer tokens when it refused a request.
type Challenge struct {
	Error    string // "invalid_token", "insufficient_scope" or ""
	Scopes   []string
	Metadata string // where the server describes itself
}

// ChallengeIn reads a response's WWW-Authenticate. One that is malformed says nothing.
func ChallengeIn(header http.Header) Challenge {
	return parseChallenge(header.Values("WWW-Authenticate"))
}

func parseChallenge(values []string) Challenge {
	challenges, _ := oauthex.ParseWWWAuthenticate(values)
	for _, c := range challenges {
		if c.Scheme == "bearer" {
			return Challenge{c.Params["error"], strings.Fields(c.Params["scope"]), c.Params["resource_metadata"]}
		}
	}
	return Challenge{}
}
