package oauth

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

// A Challenge is what a server said about bearer tokens when it refused a request.
type Challenge struct {
	Bearer   bool   // it asked for one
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
			return Challenge{true, c.Params["error"], strings.Fields(c.Params["scope"]), c.Params["resource_metadata"]}
		}
	}
	return Challenge{}
}

// A savedChallenge is the challenge that last asked a connection for a login.
type savedChallenge struct {
	Version   int      `json:"version"`
	Challenge []string `json:"challenge"`
}

func (a Account) challengeFile() string { return a.key + ".asked.json" }

// Challenged saves what the server asked for, so that the next login asks for it too.
func (t *Tokens) Challenged(header http.Header) {
	data, _ := json.Marshal(savedChallenge{formatVersion, header.Values("WWW-Authenticate")})
	if !t.secrets.Holds(data) {
		_ = t.account.home.Write(folder, t.account.challengeFile(), data) // without it, a login has the metadata to go by
	}
}

func (a Account) lastChallenge() (c Challenge, found bool) {
	var n savedChallenge
	data, err := os.ReadFile(a.home.Path(folder, a.challengeFile()))
	if err == nil {
		err = json.Unmarshal(data, &n)
	}
	if err != nil || n.Version != formatVersion {
		return c, false
	}
	return parseChallenge(n.Challenge), true
}

func (a Account) forgetChallenge() { _ = os.Remove(a.home.Path(folder, a.challengeFile())) }
