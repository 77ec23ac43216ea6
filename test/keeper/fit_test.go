//go:build unix

package keeper_test

import (
	"os"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestKeptProcessGoesOnlyToASessionLikeItsOwn(t *testing.T) {
	const usual = `{"protocolVersion":"2025-11-25","capabilities":{"sampling":{},"elicitation":{}},"clientInfo":{"name":"one","version":"1"}}`
	type outcome int
	const (
		given outcome = iota
		left
		dropped
	)
	nothing := func(*entry) func() { return func() {} }
	setting := func(variable string) func(*entry) func() {
		return func(e *entry) func() { return func() { e.env = append(e.env, variable) } }
	}
	for name, c := range map[string]struct {
		prepare       func(*entry) (change func())
		handshake     string
		spare, shared outcome
	}{
		"noise in the environment":        {setting("TMUX_PANE=%7"), usual, given, given},
		"a client's new session variable": {setting("CLAUDE_CODE_NOT_INVENTED_YET=7"), usual, given, given},
		"another login of the client":     {setting("CLAUDE_CODE_OAUTH_TOKEN=other-login"), usual, dropped, dropped},
		"a rotated token":                 {setting("DB_TOKEN=second-token"), usual, dropped, dropped},
		"a new binary":                    {func(e *entry) func() { return e.throughScript() }, usual, dropped, dropped},
		"a new script":                    {func(e *entry) func() { return e.throughScript("sh") }, usual, dropped, dropped},
		"another folder":                  {func(e *entry) func() { return func() { e.dir = e.t.TempDir() } }, usual, dropped, left},
		"a folder made anew": {func(e *entry) func() {
			return func() {
				must(e.t, os.Rename(e.dir, e.t.TempDir()+"/old"))
				must(e.t, os.Mkdir(e.dir, 0o700))
			}
		}, usual, dropped, dropped},
		"a newer client, in another order": {nothing,
			`{"protocolVersion":"2025-11-25","capabilities":{"elicitation":{},"sampling":{}},"clientInfo":{"name":"one","version":"2"}}`, given, given},
		"another client": {nothing,
			`{"protocolVersion":"2025-11-25","capabilities":{"sampling":{},"elicitation":{}},"clientInfo":{"name":"two","version":"1"}}`, dropped, given},
		"other capabilities": {nothing,
			`{"protocolVersion":"2025-11-25","capabilities":{"sampling":{}},"clientInfo":{"name":"one","version":"1"}}`, dropped, left},
		"another version": {nothing,
			`{"protocolVersion":"2025-06-18","capabilities":{"sampling":{},"elicitation":{}},"clientInfo":{"name":"one","version":"1"}}`, dropped, left},
	} {
		for mode, want := range map[string]outcome{"spare": c.spare, "shared": c.shared} {
			t.Run(mode+"/"+name, func(t *testing.T) {
				e := newEntry(t, mode)
				e.env = []string{"DB_TOKEN=first-token", "RAW=\xff"}
				change := c.prepare(e)
				open := func(params string) session {
					s := e.start()
					s.Result(mcp.Initialize, params)
					s.Notify(mcp.Initialized, "")
					return s
				}
				first := open(usual)
				first.pid()
				first.Close()
				kept := e.kept(server.Ready).PID
				change()
				equal(t, "it was given", open(c.handshake).pid() == kept, want == given)
				equal(t, "it still runs", testkit.Alive(kept), want != dropped)
			})
		}
	}
}

func TestLogNamesTheVariableThatDiffered(t *testing.T) {
	e := newEntry(t, "spare")
	e.warm()
	e.env = []string{"DB_REGION=north"}
	e.visit()
	equal(t, e.log(), strings.Contains(e.log(), "its environment has changed (DB_REGION)"), true)
}
