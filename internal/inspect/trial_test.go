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
	printed := slices.Concat(
		[]string{"starting", "Error: no key hunter2-\x1b[0mhunter2", ""},
		slices.Repeat([]string{"in inner", "in outer"}, 10),
		[]string{"Node.js", "Node.js"},
	)
	for _, line := range printed {
		trial.output.Stderr([]byte(line))
	}
	lines := trial.LastOutput()
	testkit.Equal(t, "lines", len(lines), 6)
	testkit.Equal(t, "first", lines[0], "stderr: Error: no key [redacted]")
	testkit.Equal(t, "before a repeated line", lines[4], "stderr: in outer")
	testkit.Equal(t, "last", lines[5], "stderr: Node.js")

	trial.Answer = jsonrpc.Value(`{"serverInfo":{"name":"db for hunter2-hunter2","indexed":2}}`)
	testkit.Equal(t, "serverInfo", string(trial.ServerInfo()), `{"name":"db for [redacted]","indexed":2}`)
}
