package remote

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// keyed serves the counter to whoever sends the token that it holds at the time.
func keyed(t *testing.T, token *atomic.Value) *site {
	handler := new(counter).legacy()
	return newSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != fmt.Sprint("Bearer ", token.Load()) {
			http.Error(w, "not with "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
}

func TestHeaderFromAVariable(t *testing.T) {
	t.Parallel()
	var token atomic.Value
	token.Store("made-up-0123456789")
	h := testkit.Home(t)
	args := []string{"run", "--url", keyed(t, &token).URL, "--header", "Authorization: Bearer ${PLAIN_NAME}"}
	unset := testkit.Run(t, h, args...)
	testkit.Equal(t, "the status without the variable", unset.Status, 2)
	want(t, unset.Stderr, "${PLAIN_NAME}", "not set")

	cmd := testkit.Command(t, h, args...)
	cmd.Env = append(cmd.Env, "PLAIN_NAME=made-up-0123456789")
	c := legacy(testkit.Start(t, cmd))
	want(t, count(c), "call 1")
	token.Store("another")
	count(c)
	c.Close()
	want(t, stored(t, h), "not with")
	testkit.Lacks(t, stored(t, h), "made-up-0123456789")
}

func TestHeadersFromACommandAreFetchedAgainAfterA401(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the command is for a POSIX shell")
	}
	t.Parallel()
	var token atomic.Value
	printed := filepath.Join(t.TempDir(), "headers.json")
	rotate := func(next string) {
		token.Store(next)
		if err := os.WriteFile(printed, fmt.Appendf(nil, `{"Authorization":"Bearer %s"}`, next), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	h := testkit.Home(t)
	file := config(t, fmt.Sprintf(`"far":{"type":"http","url":%q,"headersHelper":%q}`, keyed(t, &token).URL, "cat "+printed+" >&2; cat "+printed))
	selection := []string{"-c", file, "--client", "claude-code"}
	want(t, testkit.Run(t, h, append([]string{"wait"}, selection...)...).Stdout, "a command for its headers that failed with exit status 1")

	rotate("first-0123456789")
	c := legacy(testkit.Start(t, testkit.Command(t, h, append([]string{"serve", "--bare"}, selection...)...)))
	want(t, count(c), "call 1")
	rotate("second-0123456789")
	want(t, count(c), "call 2") // in the same session, or it would be told of lost state
	c.Close()
	want(t, stored(t, h), "Authorization")
	testkit.Lacks(t, stored(t, h), "first-0123456789", "second-0123456789")
}
