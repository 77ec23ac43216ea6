package inspect

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport"
)

func TestLauncherOf(t *testing.T) {
	for line, want := range map[string]Launcher{
		"node|server.js":                     {},
		"npx":                                {"npx", ""},
		"/usr/bin/npx|-y|--":                 {"npx", ""},
		"npx|--registry|http://localhost|-y": {"npx", ""},
		"npx|-y|@acme/db@2|--port|1":         {"npx", "@acme/db@2"},
		"npx|-p|acme|db":                     {"npx", "acme"},
		"npx|--package=acme|db":              {"npx", "acme"},
		"npx -y acme|--flag":                 {"npx", "acme"},
		`cmd|/C|C:\Program Files\NPX.cmd|db`: {"npx", "db"},
		"uvx|-p|3.12":                        {"uvx", ""},
		"uvx|--python|3.12|--from|acme|db":   {"uvx", "acme"},
		"uvx|--with|extra|acme==1":           {"uvx", "acme==1"},
	} {
		testkit.Equal(t, line, LauncherOf(strings.Split(line, "|")), want)
	}
}

func FuzzLauncherOf(f *testing.F) {
	f.Add("cmd|/c|npx -y|--package=a|b")
	f.Fuzz(func(t *testing.T, line string) {
		if l := LauncherOf(strings.Split(line, "|")); !strings.Contains(line, l.Package) || l.Name == "" && l.Package != "" {
			t.Errorf("LauncherOf(%q) = %+v", line, l)
		}
	})
}

func TestOnePackageIsOneLane(t *testing.T) {
	lane := func(line string) string { return Lane(server.Spec{Name: line, Command: strings.Fields(line)}) }
	testkit.Equal(t, "one package", lane("npx -y files /a") == lane("npx files /b"), true)
	testkit.Equal(t, "two packages", lane("npx -y files") == lane("npx -y memory"), false)
	testkit.Equal(t, "two scripts", lane("node a.js") == lane("node b.js"), false)
}

func TestSuggestMode(t *testing.T) {
	for _, c := range []struct {
		ready time.Duration
		mib   int64
		mode  server.StartMode
		why   string
	}{
		{300 * time.Millisecond, 60, server.Fresh, "60 MiB"},
		{300 * time.Millisecond, 200, server.Lazy, "save 200 MiB"},
		{2 * time.Second, 60, server.Spare, "keep 60 MiB"},
		{2 * time.Second, 200, server.Spare, "--start shared"},
	} {
		mode, why := SuggestMode(c.ready, c.mib<<20)
		testkit.Equal(t, why, mode, c.mode)
		testkit.Has(t, why, c.why)
	}
}

func TestEvidenceKeepsTheErrorAndNoSecret(t *testing.T) {
	trial := NewTrial(func(server.Spec, transport.Output) transport.Dialer { return nil }, server.Spec{Env: []string{"API_KEY=hunter2-hunter2"}})
	for _, line := range slices.Concat([]string{"starting", "Error: no key hunter2-\x1b[0mhunter2", ""}, slices.Repeat([]string{"    at inner", "    at outer"}, 10), []string{"Node.js", "Node.js"}) {
		trial.output.Stderr([]byte(line))
	}
	words := trial.LastWords()
	testkit.Equal(t, "lines", len(words), keptLines)
	testkit.Equal(t, "first", words[0], "stderr: Error: no key [redacted]")
	testkit.Equal(t, "before a repeated line", words[keptLines-2], "stderr: at outer")
	testkit.Equal(t, "last", words[keptLines-1], "stderr: Node.js")

	trial.Answer = jsonrpc.Value(`{"serverInfo":{"name":"db for hunter2-hunter2","indexed":2}}`)
	testkit.Equal(t, "serverInfo", string(trial.ServerInfo()), `{"name":"db for [redacted]","indexed":2}`)
}
