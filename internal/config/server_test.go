package config

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func mustServe(t *testing.T, e Entry) server.Spec {
	t.Helper()
	spec, err := e.Server()
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func onlyServer(t *testing.T, name, client, text string) server.Spec {
	t.Helper()
	return mustServe(t, mustRead(t, put(t, name, text), client).Entries[0])
}

func lookup(env []string, name string) string {
	value, set := lookupIn(env, name)
	if !set {
		return "unset"
	}
	return value
}

// permitted returns those of the tools that a server may offer.
func permitted(spec server.Spec, tools ...string) string {
	return strings.Join(slices.DeleteFunc(tools, func(tool string) bool { return !spec.Permits(tool) }), " ")
}

func TestEachClientFillsInItsOwnVariables(t *testing.T) {
	home := scratchHome(t)
	here, _ := os.Getwd()
	t.Setenv("SET", "$yes")
	put(t, "token", "t0\n")
	for _, c := range []struct{ client, written, want, unset string }{
		{"claude-code", "${SET} $SET ${GONE:-a:b} ${GONE}", "$yes $SET a:b ${GONE}", "GONE"},
		{"claude-desktop", "${SET} ${env:SET}", "${SET} ${env:SET}", ""},
		{"gemini-cli", "$SET/${SET}", "$yes/$yes", ""},
		{"vscode", "${env:SET}${env:GONE} ${SET} ${workspaceFolder} ${userHome}", "$yes ${SET} " + here + " " + home, "GONE"},
		{"windsurf", "${file:token}", "t0", ""},
		{"opencode", "{env:SET} {file:token} {x}", "$yes t0 {x}", ""},
		{"continue", "${{ secrets.SET }}", "$yes", ""},
	} {
		text := fmt.Sprintf(`{"mcpServers": {"a": %[1]s}, "servers": {"a": %[1]s}, "mcp": {"a": %[1]s}}`, `{"command": "x", "args": ["`+c.written+`"]}`)
		e := mustRead(t, put(t, "a.json", text), c.client).Entries[0]
		if server, err := e.Server(); err != nil || server.Command[1] != c.want || strings.Join(e.Unset(), ",") != c.unset {
			t.Errorf("%s: got %q, unset %q, %v; want %q, unset %q", c.client, server.Command, e.Unset(), err, c.want, c.unset)
		}
	}
}

func TestWhatCannotBeFilledInIsAnError(t *testing.T) {
	scratchHome(t)
	for entry, want := range map[string]string{
		`{"command": "x", "args": ["${input:key}"]}`:                 `line 1: server "a": only the editor can fill in ${input:key}`,
		`{"command": "x", "envFile": "absent.env"}`:                  "absent.env",
		`{"url": "${env:GONE}/mcp"}`:                                 "needs GONE",
		`{"url": "ws://user:hunter2hunter2@host"}`:                   "must be an http",
		`{"command": "preheat", "args": ["run", "--nonsense", "x"]}`: "unknown flag",
	} {
		_, err := mustRead(t, put(t, "a.json", `{"servers": {"a": `+entry+`}}`), "").Entries[0].Server()
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}

func TestEnvironmentAndFolderFollowTheEntry(t *testing.T) {
	home := scratchHome(t)
	t.Setenv("KEPT", "1")
	t.Setenv("DROPPED", "1")
	put(t, "other/.env", "\ufeff# no=1\r\nexport A = \"x \\\"#\\\"\" # why\r\nB='$y'\r\nC=file\r\nD=z # why\r\n")
	server := onlyServer(t, "other/.vscode/mcp.json", "", `{"servers": {"a": {"command": "x", "cwd": "sub", "envFile": ".env", "env": {"C": 8, "DROPPED": null}}}}`)
	for name, want := range map[string]string{"A": `x "#"`, "B": "$y", "C": "8", "D": "z", "KEPT": "1", "DROPPED": "unset"} {
		if got := lookup(server.Env, name); got != want {
			t.Errorf("%s = %s, want %s", name, got, want)
		}
	}
	if want := filepath.Join(home, "project", "other", "sub"); server.Dir != want {
		t.Errorf("Dir = %s, want %s", server.Dir, want)
	}

	server = onlyServer(t, "a.toml", "", "[mcp_servers.a]\ncommand = 'x'\nenv_vars = ['KEPT']")
	if lookup(server.Env, "KEPT") != "1" || lookup(server.Env, "DROPPED") != "unset" && runtime.GOOS != "windows" {
		t.Errorf("Codex would not pass on %q", server.Env)
	}
}

func TestHeadersComeFromEachClientsKeys(t *testing.T) {
	scratchHome(t)
	t.Setenv("T", "t0")
	want := []server.Header{{Name: "A", Value: "t0"}, {Name: "Authorization", Value: "Bearer t0"}}
	for name, text := range map[string]string{
		".mcp.json":         `{"mcpServers": {"a": {"type": "http", "url": "http://a", "headers": {"A": "${T}", "Authorization": "Bearer ${T}"}}}}`,
		"a.toml":            "[mcp_servers.a]\nurl = 'http://a'\nenv_http_headers.A = 'T'\nbearer_token_env_var = 'T'",
		"goose/config.yaml": "extensions:\n  a: {uri: 'http://a', envs: {K: t0}, headers: {A: $K, Authorization: 'Bearer ${K}'}}",
		"wrapped.toml": "[mcp_servers.a]\ncommand = 'preheat'\nenv.K = 't0'\n" +
			"args = ['run', '--url', 'http://a', '--header', 'A: ${K}', '--header', 'Authorization: Bearer ${K}']",
	} {
		if got := onlyServer(t, name, "", text).Headers; !slices.Equal(got, want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAnEnvFileReachesTheServerAsItIsWritten(t *testing.T) {
	scratchHome(t)
	for line, want := range map[string]string{
		"A=\"-----BEGIN-----\r\nkey==\r\n-----END-----\"": "-----BEGIN-----\nkey==\n-----END-----",
		"A='two\nlines'":   "two\nlines",
		`A="two\nlines"`:   "two\nlines",
		`A=p$WORD${HOME}`:  "p$WORD${HOME}",
		`A="C:\Users\me"`:  `C:\Users\me`,
		`A=C:\new`:         `C:\new`,
		`A='{"k":"a\"b"}'`: `{"k":"a\"b"}`,
		`A=a#b`:            "a#b",
		`A=`:               "",
	} {
		env, err := readEnvFile(put(t, ".env", line+"\nAFTER=1"))
		if err != nil || lookup(env, "A") != want || lookup(env, "AFTER") != "1" {
			t.Errorf("%s: got %q, %v", line, env, err)
		}
	}
	_, err := readEnvFile(put(t, ".env", "A=\"hunter2\nB=1"))
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("an open quote gave %v", err)
	}
}

func TestAnEntrysOwnStateFolderCounts(t *testing.T) {
	home := scratchHome(t)
	t.Setenv("PREHEAT_HOME", filepath.Join(home, "shell"))
	for keys, want := range map[string]string{
		`"command": "x"`: "",
		`"command": "x", "env": {"PREHEAT_HOME": "own"}`:                                               filepath.Join(home, "project", "own"),
		`"command": "preheat", "args": ["run", "--home", "flag", "x"], "env": {"PREHEAT_HOME": "own"}`: filepath.Join(home, "project", "flag"),
	} {
		testkit.Equal(t, keys, onlyServer(t, "a.json", "", `{"mcpServers": {"a": {`+keys+`}}}`).Home, want)
	}
}

func TestToolFiltersCountInEverySpelling(t *testing.T) {
	scratchHome(t)
	for keys, want := range map[string]string{
		`"enabled_tools": ["a", "b"], "disabled_tools": ["b"]`: "a",
		`"includeTools": ["a(x)", "c"], "excludeTools": ["c"]`: "a",
		`"tools": ["b"]`:            "b",
		`"tools": []`:               "",
		`"tools": ["*"]`:            "a b c",
		`"tools": {"a": {}}`:        "a b c",
		`"tools": [{"name": "a"}]`:  "a b c",
		`"disabledTools": ["*"]`:    "",
		`"disabledTools": ["[ab]"]`: "a b c",
		`"available_tools": []`:     "a b c",
		`"available_tools": ["c"]`:  "c",
	} {
		spec := onlyServer(t, ".mcp.json", "", `{"mcpServers": {"s": {"command": "x", `+keys+`}}}`)
		spec.Options = spec.Over(server.Options{Allow: []string{"*"}})
		testkit.Equal(t, keys, permitted(spec, "a", "b", "c"), want)
	}

	first := mustRead(t, put(t, "a.json", `{"mcpServers": {"s": {"command": "x"}}}`), "")
	second := mustRead(t, put(t, "b.json", `{"mcpServers": {"s": {"command": "x", "excludeTools": ["a"]}}}`), "")
	testkit.Equal(t, "a server in two files", permitted(Servers(Entries([]*File{first, second}))[0], "a", "b"), "b")
}

func TestSignInSettingsComeFromEachClientsKeys(t *testing.T) {
	scratchHome(t)
	t.Setenv("S", "s0")
	for _, c := range []struct {
		name, text string
		want       server.OAuth
	}{
		{
			".mcp.json", `{"mcpServers": {"a": {"type": "http", "url": "http://a",
				"oauth": {"clientId": "c", "callbackPort": 8080, "scopes": "read list", "authServerMetadataUrl": "https://m"}}}}`,
			server.OAuth{ClientID: "c", Scopes: []string{"read", "list"}, RedirectURL: "http://localhost:8080/callback", MetadataURL: "https://m"},
		},
		{
			".gemini/settings.json", `{"mcpServers": {"a": {"url": "http://a", "oauth": {"clientSecret": "$S", "scopes": ["read"], "redirectUri": "http://r"}}}}`,
			server.OAuth{ClientSecret: "s0", Scopes: []string{"read"}, RedirectURL: "http://r"},
		},
		{
			"a.toml", "mcp_oauth_callback_port = 9\n[mcp_servers.a]\nurl = 'http://a'\nscopes = ['read']\noauth_resource = 'r'",
			server.OAuth{Scopes: []string{"read"}, RedirectURL: "http://127.0.0.1:9/callback", Resource: "r"},
		},
		{"opencode.json", `{"mcp": {"a": {"type": "remote", "url": "http://a", "oauth": false}}}`, server.OAuth{}},
	} {
		testkit.Equal(t, c.name, fmt.Sprint(onlyServer(t, c.name, "", c.text).OAuth), fmt.Sprint(c.want))
	}
}

func TestAHeadersCommandNeedsATrustedProject(t *testing.T) {
	d := newDesk(t)
	const text = `{"mcpServers": {"a": {"type": "http", "url": "http://a", "headersHelper": "./token"}}}`
	testkit.Equal(t, "untrusted", onlyServer(t, ".mcp.json", "", text).HeadersCommand, "")
	d.put(".claude.json", "{"+trustsProject+"}")
	spec := onlyServer(t, ".mcp.json", "", text)
	testkit.Equal(t, "trusted", spec.HeadersCommand, "./token")
	testkit.Equal(t, "its variable", lookup(spec.Env, "CLAUDE_CODE_MCP_SERVER_URL"), "http://a")
}

func TestAWrappedEntryIsSeenThrough(t *testing.T) {
	home := scratchHome(t)
	s := onlyServer(t, "a.json", "", `{"mcpServers": {"a": {"command": "C:\\bin\\preheat.exe",
		"args": ["--home", "~/h", "run", "--name", "b", "--deadline", "3s", "--", "x", "--deadline", "9s"]}}}`)
	if s.Name != "b" || s.Home != filepath.Join(home, "h") || s.Deadline != 3*time.Second || !slices.Equal(s.Command, []string{"x", "--deadline", "9s"}) {
		t.Errorf("got %+v", s)
	}
}

func TestAGatewayIsRecognisedHoweverItIsStarted(t *testing.T) {
	for line, want := range map[string]bool{
		"/bin/preheat|serve|-c|x": true, "preheat|--home|/h|serve": true, "npx|-y|preheat@1|serve": true,
		"sh|-c|exec '/my bin/preheat' serve": true, "preheat|mock|serve": false, "preheater|serve": false, "other|serve": false,
	} {
		if got := IsGateway(strings.Split(line, "|")); got != want {
			t.Errorf("%s: got %v", line, got)
		}
	}
}
