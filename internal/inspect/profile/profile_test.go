package profile

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A fake is a server that takes boot to answer its handshake, and a millisecond for anything else.
type fake struct {
	transport.Link
	boot     time.Duration
	requests chan jsonrpc.Message
	closed   chan struct{}
}

func (f fake) Send(m jsonrpc.Message) {
	if m.Kind == jsonrpc.Request {
		f.requests <- m.Clone()
	}
}

func (f fake) Receive(r transport.Receiver) error {
	for delay := f.boot; ; delay = time.Millisecond {
		select {
		case m := <-f.requests:
			select {
			case <-time.After(delay):
				r.Send(jsonrpc.NewResult(m.ID, jsonrpc.Value(`{"tools":[{"name":"read"}]}`)))
			case <-f.closed:
			}
		case <-f.closed:
			return io.EOF
		}
	}
}

func (f fake) Close()                 { close(f.closed) }
func (fake) Flush()                   {}
func (fake) Vitals() transport.Vitals { return transport.Vitals{} }

// measure profiles servers whose starts take these times in turn.
func measure(t *testing.T, sessions int, boots map[string][]time.Duration, names ...string) Report {
	var servers []server.Spec
	for _, name := range names {
		servers = append(servers, server.Spec{Name: name, Command: []string{name}})
	}
	return Run(t.Context(), func(s server.Spec, _ transport.Output) transport.Dialer {
		return func(context.Context, handshake.Request) (transport.Link, error) {
			boot := boots[s.Name][0]
			boots[s.Name] = append(boots[s.Name][1:], boot)
			return fake{boot: boot, requests: make(chan jsonrpc.Message, 1), closed: make(chan struct{})}, nil
		}
	}, servers, Options{Sessions: sessions, Timeout: time.Minute, Progress: func(string) {}})
}

func TestTheFirstStartSetsTheCeilingAndTheMedianTheHeaviest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const ms = time.Millisecond
		r := measure(t, 3, map[string][]time.Duration{"installs": {40 * time.Second, 199 * ms, 199 * ms}, "heavy": {899 * ms}, "light": {9 * ms}},
			"installs", "heavy", "light")
		s := r.Servers[0]
		testkit.Equal(t, "first and later starts", [2]float64{s.FirstStartMS, s.LaterStartMS}, [2]float64{40_000, 199})
		testkit.Equal(t, "start ceiling", *s.Recommended.StartupMS, 120_000)
		testkit.Equal(t, "list", s.List.Max, 1)
		testkit.Has(t, strings.Join(s.Advice, "\n"), "The first start took 40 s and later ones 199 ms")
		testkit.Equal(t, "heaviest", *r.Heaviest, Heaviest{"heavy", 900, 200})
	})
}

func TestHangsAreNoSamplesAndThreeInARowEndAServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := measure(t, 10, map[string][]time.Duration{"always": {time.Hour}, "often": {time.Hour, time.Second}}, "always", "often")
		always := r.Servers[0]
		often := r.Servers[1]
		testkit.Equal(t, "samples and hangs of always", [2]int{always.Connect.N, always.Connect.Hangs}, [2]int{0, 3})
		testkit.Equal(t, "samples and hangs of often", [2]int{often.Connect.N, often.Connect.Hangs}, [2]int{5, 5})
		testkit.Equal(t, "first start", often.FirstStartMS, 0)
		testkit.Has(t, strings.Join(often.Advice, "\n"), "leaves out 5 hangs")
		testkit.Equal(t, "failure", always.Failure, "connect: gave no answer in 60 s")
	})
}

func TestOnlySafeTimeoutsAreWritten(t *testing.T) {
	t.Setenv("CLAUDE_CONFIG_DIR", t.TempDir())
	t.Setenv("MCP_TOOL_TIMEOUT", "")
	const plain, s = `{"command":"server"}`, time.Second
	recordedOnly := func(s *Server) {
		s.Call = nil
		s.ToolsMeasured = 0
		s.Recorded = Recorded{SlowestCallMS: 4000, Tools: []RecordedTool{{Tool: "read"}}}
	}
	for name, c := range map[string]struct {
		client, entry string
		change        func(*Server)
		start, call   time.Duration
	}{
		"all tools measured":        {"opencode", plain, func(*Server) {}, 6 * s, 9 * s},
		"a tool unmeasured":         {"opencode", plain, func(s *Server) { s.Tools++ }, 6 * s, 0},
		"unmeasured, with no limit": {"claude-code", plain, func(s *Server) { s.Tools++ }, 6 * s, 0},
		"unmeasured, but a rise":    {"claude-code", `{"command":"server","timeout":2000}`, func(s *Server) { s.Tools++ }, 6 * s, 9 * s},
		"unmeasured, under a flag":  {"cursor", `{"command":"preheat","args":["run","--call-timeout","1m","--","server"]}`, func(s *Server) { s.Tools++ }, 6 * s, 0},
		"a call may be held":        {"claude-code", `{"command":"preheat","args":["run","--","server"]}`, func(*Server) {}, 6 * s, 15003 * time.Millisecond},
		"a flag sees no holding":    {"cursor", `{"command":"preheat","args":["run","--","server"]}`, func(*Server) {}, 6 * s, 9 * s},
		"hangs":                     {"opencode", plain, func(s *Server) { s.List.Hangs++; s.Call.Hangs++ }, 0, 0},
		"recorded calls, lowered":   {"opencode", plain, recordedOnly, 6 * s, 0},
		"recorded calls, no limit":  {"claude-code", plain, recordedOnly, 6 * s, 0},
		"recorded calls, raised":    {"claude-code", `{"command":"server","timeout":2000}`, recordedOnly, 6 * s, 12 * s},
		"slower in real sessions":   {"opencode", plain, func(s *Server) { s.Recorded = Recorded{SlowestStartMS: 8000, SlowestCallMS: 7000} }, 24 * s, 21 * s},
		"a launcher, lowered":       {"opencode", plain, func(s *Server) { s.Launcher = "npx" }, 0, 9 * s},
		"a launcher, under a flag":  {"cursor", `{"command":"preheat","args":["run","--","server"]}`, func(s *Server) { s.Launcher = "npx" }, 0, 9 * s},
		"a launcher, raised":        {"opencode", `{"command":"server","timeout":1000}`, func(s *Server) { s.Launcher = "npx" }, 6 * s, 9 * s},
	} {
		path := filepath.Join(t.TempDir(), "config.json")
		if err := os.WriteFile(path, []byte(`{"mcp":{"s":`+c.entry+`},"mcpServers":{"s":`+c.entry+`}}`), 0o600); err != nil {
			t.Fatal(err)
		}
		client, _ := config.ByID(c.client)
		file, err := config.Read(path, client)
		if err != nil {
			t.Fatal(err)
		}
		server := &Server{Connect: boundaryOf(2000), List: boundaryOf(1), Call: boundaryOf(3000), Tools: 1, ToolsMeasured: 1}
		c.change(server)
		start, call, kept := server.Timeouts(file.Entries[0])
		if start != c.start || call != c.call || (start == 0 || call == 0) != (kept != nil) {
			t.Errorf("%s: got %v and %v (%q), want %v and %v", name, start, call, kept, c.start, c.call)
		}
	}
}

var named = []server.Spec{{Name: "io.acme"}, {Name: "io.acme/db"}}

func TestParseCall(t *testing.T) {
	for flag, want := range map[string]string{
		`io.acme/get`:                        "io.acme get {}",
		"io.acme/db/get={\n\"a\": \"=/\"}":   `io.acme/db get {"a":"=/"}`,
		`io.acme/big={"n":9007199254740993}`: `io.acme big {"n":9007199254740993}`,
	} {
		c, err := ParseCall(flag, named)
		if got := c.Server + " " + c.Tool + " " + string(c.Arguments); err != nil || got != want {
			t.Errorf("ParseCall(%q) = %s, %v; want %s", flag, got, err, want)
		}
	}
	for _, flag := range []string{`get={"k":"secret"}`, `other/get={"k":"secret"}`, `io.acme/={}`, `io.acme/get=["secret"]`, `io.acme/get={k:secret}`} {
		if _, err := ParseCall(flag, named); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("ParseCall(%q) = %v, want an error without the arguments", flag, err)
		}
	}
	if c, err := ParseCall("get", named[:1]); err != nil || c.Server != "io.acme" {
		t.Errorf("with one server: %+v, %v", c, err)
	}
}

func FuzzParseCall(f *testing.F) {
	f.Add(`io.acme/db/get={"a": 1}`)
	f.Fuzz(func(t *testing.T, flag string) {
		c, err := ParseCall(flag, named)
		if err == nil && (c.Tool == "" || !strings.HasPrefix(flag, c.Server+"/"+c.Tool) || !jsonrpc.Valid(c.Arguments) || strings.Contains(string(c.Arguments), "\n")) {
			t.Errorf("ParseCall(%q) = %+v", flag, c)
		}
	})
}
