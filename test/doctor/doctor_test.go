package doctor_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

type finding struct{ Server, Code, Severity, Message, Fix string }

type diagnosis struct {
	Findings []finding
	user     *user
}

func (u *user) doctor(args ...string) diagnosis {
	u.Helper()
	outcome := u.run(append([]string{"doctor", "--json"}, args...)...)
	d := decode[diagnosis](u, outcome)
	d.user = u
	status := 0
	for _, f := range d.Findings {
		if f.Severity == "error" {
			status = 1
		}
		if f.Message == "" || f.Fix == "" {
			u.Errorf("%+v lacks a message or a fix", f)
		}
	}
	testkit.Equal(u.T, "exit status", outcome.Status, status)
	return d
}

// finds wants a finding, such as "db exited error", whose message and fix hold these parts between them.
func (d diagnosis) finds(what string, parts ...string) {
	d.user.Helper()
	if !slices.ContainsFunc(d.Findings, func(f finding) bool {
		lacks := func(part string) bool { return !strings.Contains(f.Message+"\n"+f.Fix, part) }
		return f.Server+" "+f.Code+" "+f.Severity == what && !slices.ContainsFunc(parts, lacks)
	}) {
		d.user.Errorf("no finding %q with %q among\n%+v", what, parts, d.Findings)
	}
}

// only wants a server to have no findings but these, notes aside. A loaded machine can make any server slow.
func (d diagnosis) only(server string, codes ...string) {
	d.user.Helper()
	for _, f := range d.Findings {
		if f.Server == server && f.Severity != "info" && !slices.Contains(codes, f.Code) && f.Code+" "+f.Severity != "slow warning" {
			d.user.Errorf("unwanted finding %+v", f)
		}
	}
}

func TestHealthyServersAreOnlyListed(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	u.configure(claude, u.mock("old", "--record", record.Path, "--tools", "7", "--page-size", "2"), u.mock("new", "--era", "modern"), u.remote("web", goodOpening))
	u.configure(cursor, with(u.mock("off", "--exit", "1"), "disabled", "true"))
	u.configure(".mcp.json", u.mock("stranger", "--record", record.Path))
	d := u.doctor()
	for _, server := range []string{"old", "new", "web", "off"} {
		d.only(server)
	}
	d.finds("old not-wrapped info", "preheat install")
	testkit.Equal(t, "starts, with the project's file left alone", len(record.Starts()), 1)
	testkit.Equal(t, "calls", len(record.Received("tools/call")), 0)
	testkit.Gone(t, record.Starts()...)
	testkit.Has(t, u.run("doctor").Stdout, "Claude Code  ~"+string(filepath.Separator)+claude, "7 tools", "3 servers: ", "0 failed")
}

func TestServersThatDoNotStart(t *testing.T) {
	u := newUser(t)
	const token = "hunter2-hunter2"
	u.configure(claude,
		entry("absent", "no-such-mcp-server"),
		with(u.mock("db", "--stderr", "\x1b[31mbad key "+token, "--stdout", "usage: db", "--exit", "3"), "env", `{"API_KEY":"`+token+`"}`),
		entry("launcher", "npx", "-y"),
		jsonrpc.F("broken", jsonrpc.Value(`{"command":"x","args":"y"}`)),
		with(u.mock("needy", "--exit", "1"), "env", `{"URL":"${NEEDY_URL}"}`),
		with(u.mock("keyless"), "env", `{"TOKEN":"${KEYLESS_TOKEN}"}`),
		with(u.mock("easy"), "env", `{"COLOUR":"${EASY_COLOUR}"}`),
		entry("orphan", append([]string{filepath.Join(u.dir, "gone", "preheat"), "run", "--"}, testkit.Mock(t, "orphan")...)...),
		entry("gateway", testkit.Binary(t), "serve", "-c", "other.json"))
	u.write(cursor, `{"mcpServers": {`)
	d := u.doctor()
	d.finds("absent not-found error", "no-such-mcp-server", "PATH")
	d.finds("db exited error", "status 3", "stderr: bad key [redacted]", "stdout: usage: db")
	d.only("db", "exited")
	d.finds("launcher no-package error", "npx")
	d.finds("broken bad-config error", "args must be a list")
	d.finds(" bad-config error", "mcp.json", "line 1")
	d.finds("needy unset-variable error", "NEEDY_URL", "status 1")
	d.only("needy", "unset-variable")
	d.finds("keyless unset-variable error", "KEYLESS_TOKEN")
	d.finds("easy unset-variable warning", "EASY_COLOUR")
	d.finds("orphan shim-missing error", "gone", "preheat install")
	d.only("orphan", "shim-missing")
	d.finds("gateway not-checked info")

	shown := u.run("doctor")
	testkit.Has(t, shown.Stdout, "fail  db ", "stderr: bad key [redacted]", "fix: ", "skip  gateway", "9 servers: 0 ok, 1 warning, 7 failed, 1 skipped")
	testkit.Lacks(t, shown.Stdout+shown.Stderr, token, "\x1b")
}

func TestAnEditorsInputIsNoFault(t *testing.T) {
	u := newUser(t)
	u.configure(cursor, with(u.mock("asking"), "env", `{"TOKEN":"${input:token}"}`))
	u.doctor().finds("asking not-checked info", "${input:token}")
}

func TestATimeoutThatIsNoNumberIsNamed(t *testing.T) {
	u := newUser(t)
	u.configure(gemini, with(u.mock("a"), "timeout", `"30s"`))
	u.doctor().finds("a bad-config warning", "timeout that is not a number")
}

func TestCausesOfSilence(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	shell := func(name, script string) jsonrpc.Field { return entry(name, testkit.Program(t, "sh"), "-c", script) }
	python := []string{testkit.Program(t, "sh"), "-c", `[ "$PYTHONUNBUFFERED" ] || set -- --fault buffered; exec "$0" mock python "$@"`, testkit.Binary(t)}
	u.configure(claude, u.mock("hung", "--fault", "hang", "--record", record.Path), u.mock("piped", "--fault", "buffered"), u.mock("fine"),
		entry("python", python...), entry("unbuffered", slices.Concat([]string{testkit.Binary(t), "run", "--"}, python, []string{"--tools=1"})...),
		shell("working", `while :; do echo installing >&2; sleep 0.2; done`),
		shell("headed", `read m; printf 'Content-Length: 36\r\n\r\n{"jsonrpc":"2.0","id":1,"result":{}}'; read m`),
		shell("indented", `read m; printf 'welcome\n{\n "id": 1\n}\n'; read m`),
		shell("foreign", `read m; echo '{"id":1,"ok":true,"result":{}}'; read m`),
		shell("quoting", `read m; echo '{"jsonrpc":"2.0","id":"1","result":`+goodOpening+`}'; read m; read m
			echo '{"jsonrpc":"2.0","id":"2","result":{"tools":[]}}'; read m`))
	d := u.doctor("--timeout", "6s")
	d.finds("hung stuck error")
	d.finds("piped buffered-stdout error", "stdin was closed", "flush")
	d.finds("working slow error", "still at work; stderr: installing\n")
	for _, misframed := range []string{"headed", "indented", "foreign"} {
		d.finds(misframed+" bad-handshake error", "one line")
	}
	d.only("fine")
	d.only("quoting")
	d.finds("python buffered-stdout error", "PYTHONUNBUFFERED")
	d.only("unbuffered", "not-warm")
	testkit.Gone(t, record.Starts()...)
}

func TestSlowServers(t *testing.T) {
	u := newUser(t)
	u.configure(claude, with(u.mock("late", "--init", "1100ms"), "alwaysLoad", "true"), u.wrapped("shimmed", "--init", "1100ms"))
	u.configure(gemini, u.mock("awaited", "--init", "1100ms"), with(u.mock("cut", "--init", "200ms"), "timeout", "100"))
	d := u.doctor()
	d.finds("late slow warning", "a first prompt can leave without its 1 tool", "preheat install")
	d.finds("late always-load warning", "does not hold the first prompt")
	d.finds("late start-mode info", "--start spare", "MiB")
	d.finds("awaited slow warning", "Gemini CLI holds the first prompt")
	d.finds("cut slow error", "Gemini CLI gives up at 100 ms", "set timeout to")
	d.finds("shimmed not-warm warning", "preheat warm")
	d.finds("shimmed slow warning", "preheat warm")

	u.env = append(u.env, "MCP_TIMEOUT=1000")
	u.run("warm", "--client", "claude-code")
	d = u.doctor("--client", "claude-code")
	d.finds("late slow error", "Claude Code gives up at 1 s", "set MCP_TIMEOUT to")
	d.finds("shimmed start-mode info") // the real server was timed, not the cache
	if slices.ContainsFunc(d.Findings, func(f finding) bool { return f.Server == "shimmed" && f.Severity != "info" }) {
		t.Errorf("a warm shim hides the wait, yet: %+v", d.Findings)
	}
}

func TestRemoteServers(t *testing.T) {
	u := newUser(t)
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
	}
	locked := u.serving("locked", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.WriteHeader(http.StatusUnauthorized)
	})
	u.configure("servers.json", locked, u.serving("keyed", status(http.StatusUnauthorized)), u.serving("down", status(http.StatusBadGateway)),
		with(u.serving("expired", status(http.StatusUnauthorized)), "headers", `{"Authorization":"Bearer yesterdays-token"}`),
		u.remote("refusing", ""), u.remote("empty", "null"), u.remote("invented", `{"protocolVersion":"1.0","serverInfo":{"name":"x"}}`),
		u.remote("undeclared", `{"protocolVersion":"2025-06-18","capabilities":{}}`))
	d := u.doctor("-c", "servers.json")
	d.finds("locked needs-login error", "preheat login")
	d.finds("keyed needs-login error", "offers no login", "credentials on line")
	d.finds("expired needs-login error", "401")
	d.finds("down unreachable error", "502")
	d.finds("empty bad-handshake error", "not an object")
	d.finds("refusing bad-handshake error", "not today")
	d.finds("invented bad-handshake error", `protocolVersion "1.0"`)
	d.finds("invented bad-handshake error", "without capabilities")
	d.finds("invented bad-handshake error", "serverInfo.version")
	d.finds("undeclared bad-handshake error", "serverInfo.name")
	d.finds("undeclared bad-handshake warning", "capabilities.tools")
	u.doctor("--name", "one", "--url", locked.Value.Get("url").Text()).finds("one needs-login error")

	u.configure(claude, locked)
	u.doctor().finds("locked needs-login warning", "Claude Code may have a login of its own")
}

func TestAnEntrysHeadersCommandSignsIn(t *testing.T) {
	u := newUser(t)
	testkit.Program(t, "sh")
	answer := answering("web", goodOpening)
	web := u.serving("web", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Key") != "key for web" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		answer(w, r)
	})
	helper := jsonrpc.String(`printf '{"X-Key": "key for %s"}' "$CLAUDE_CODE_MCP_SERVER_NAME"`)
	u.configure(claude, with(web, "headersHelper", string(helper)))
	u.doctor().only("web")
}

func TestWhatAClientWouldReject(t *testing.T) {
	u := newUser(t)
	tool := func(name string) string { return `{"name":"` + name + `","inputSchema":{"type":"object"}}` }
	long := strings.Repeat("n", 55)
	u.configure(claude,
		u.mock("chatty", "--stdout", "Server v2 listening"),
		u.offering("shapes", `[{"name":"either","inputSchema":{"type":"object","anyOf":[{}]}},{"name":"text","inputSchema":{"type":"string"}},
			{"name":"bare"},{"name":"nulled","description":null,"inputSchema":{"type":"object"}},
			{"name":"out","inputSchema":{"type":"object"},"outputSchema":{"type":"array"}},`+tool("good")+`]`),
		u.offering("names", "["+strings.Join([]string{tool(long), tool("twin"), tool("twin"), tool("a.b"), tool("a_b"), "null", tool("good")}, ",")+"]"))
	u.configure(gemini, u.mock("modern", "--era", "modern"), u.offering("elsewhere", "["+tool("good")+","+tool(long)+"]"))
	d := u.doctor()
	d.finds("chatty stdout-noise warning", "stdout: Server v2 listening")
	d.finds("shapes bad-schema error", `"either"`, "anyOf")
	d.finds("shapes bad-schema error", `"text"`, `not "object"`)
	d.finds("shapes bad-schema error", `"bare"`, "inputSchema is missing")
	d.finds("shapes bad-schema warning", `"nulled"`, "description is null")
	d.finds("shapes bad-schema error", `"out"`, "outputSchema")
	d.finds("names bad-name error", "mcp__names__"+long, "67 characters")
	d.finds("names bad-name error", `"twin" twice`)
	d.finds("names bad-name warning", `"a.b"`)
	d.finds("names bad-name error", `both become "a_b"`)
	d.finds("names bad-name error", "no name")
	d.only("names", "bad-name", "collision")
	d.finds("names collision warning", `"shapes"`, `"names"`, "good")
	d.finds("modern bad-handshake error", "Gemini CLI")
	d.finds("elsewhere bad-name info", "shortens")
	d.only("elsewhere") // another client's tools are no rivals

	spaced := u.write("spaced.tools", "["+tool("two words")+"]")
	u.doctor(append([]string{"--name", "one", "--"}, testkit.Mock(t, "one", "--tools-file", spaced)...)...).finds("one bad-name error", `"two words"`)
	u.doctor(append([]string{"--", testkit.Binary(t), "run", "--name", "one", "--deny", "two*", "--"}, testkit.Mock(t, "one", "--tools-file", spaced)...)...).only("one")
}

func TestManyTools(t *testing.T) {
	u := newUser(t)
	u.configure(windsurf, u.mock("big", "--tools", "70"), u.mock("small", "--tools", "31"))
	var bad []string
	for i := range 500 {
		bad = append(bad, fmt.Sprintf(`{"name":"t%d"}`, i))
	}
	u.configure(claude, u.offering("sloppy", "["+strings.Join(bad, ",")+"]"))
	d := u.doctor()
	d.finds("big too-many-tools error", "70 of the 101", "Windsurf", "100")
	d.only("small")
	d.finds("sloppy bad-schema error", "490 more")
	d.only("sloppy", "bad-schema")
}

func TestServerDefinedTwice(t *testing.T) {
	u := newUser(t)
	u.configure(claude, u.mock("db", "--exit", "1"))
	u.configure("project/.mcp.json", u.mock("db"))
	u.dir = filepath.Join(u.dir, "project")
	d := u.doctor("--project", "--client", "claude-code")
	d.finds("db duplicate warning", ".mcp.json (project scope) hides", ".claude.json (user scope)")
	d.only("db", "duplicate")
}

func TestDesktopClientsHaveAShortPath(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a desktop program gets the user's whole PATH")
	}
	u := newUser(t)
	program := filepath.Join(u.dir, "my-server")
	if err := os.Symlink(testkit.Binary(t), program); err != nil {
		t.Fatal(err)
	}
	u.env[0] += ":" + u.dir
	u.configure(cursor, entry("bare", "my-server", "mock", "a"), entry("full", program, "mock", "b"))
	u.configure(claude, entry("terminal", "my-server", "mock", "c"))
	d := u.doctor()
	d.finds("bare not-found warning", "Cursor", "full path, "+program)
	d.only("full")
	d.only("terminal")
}

func TestOneCommandNeverRunsTwiceAtOnce(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	// A second copy finds the lock taken, and fails.
	argv := append([]string{testkit.Program(t, "sh"), "-c", `mkdir lock || exit 9; "$@"; rmdir lock`, "sh"},
		testkit.Mock(t, "x", "--init", "50ms", "--record", record.Path)...)
	u.configure(windsurf, with(entry("a", argv...), "env", `{"MODE":"a"}`), with(entry("b", argv...), "env", `{"MODE":"b"}`))
	u.configure(gemini, with(entry("a", argv...), "env", `{"MODE":"a"}`))
	d := u.doctor()
	d.only("a")
	d.only("b", "collision")
	testkit.Equal(t, "starts, with equal entries sharing one", len(record.Starts()), 2)
	testkit.Equal(t, "profile's exit status", u.run("profile", "--sessions", "2", "--startup").Status, 0)
}

func TestBadUsage(t *testing.T) {
	u := newUser(t)
	record := testkit.NewRecord(t)
	u.configure("servers.json", u.mock("db", "--record", record.Path))
	u.write("broken.json", "{")
	for line, want := range map[string]string{
		"doctor -c missing.json":                          "missing.json",
		"doctor -c broken.json":                           "line 1",
		"doctor -c servers.json -- db":                    "not both",
		"doctor -c servers.json --timeout 0":              "--timeout",
		"profile -c servers.json --timeout 0":             "--timeout",
		"profile -c servers.json --sessions 0":            "--sessions",
		"profile -c servers.json --call other/x={}":       "one of: db",
		"profile -c servers.json --call db/db_query={bad": "not a JSON object",
		"profile -c servers.json --html no/such/dir.html": "no folder",
		"profile -c servers.json --write --yes":           "--client",
		"profile -c servers.json --yes":                   "--write",
		"profile":                                         "no server",
		"profile --write -- db":                           "config file",
		"demo --svg .":                                    "is a folder",
	} {
		outcome := u.run(strings.Fields(line)...)
		testkit.Equal(t, line, outcome.Status, 2)
		testkit.Equal(t, line+": stdout", outcome.Stdout, "")
		testkit.Has(t, outcome.Stderr, want)
	}
	testkit.Equal(t, "starts", len(record.Starts()), 0)
	testkit.Has(t, u.run("doctor").Stdout, "No servers were found")
}

func TestASpareDoesNotStandInTheWay(t *testing.T) {
	u := newUser(t)
	u.Cleanup(func() { u.run("stop") })
	u.configure("servers.json", entry("locking", append([]string{testkit.Binary(t), "run", "--start", "spare", "--",
		testkit.Program(t, "sh"), "-c", `mkdir "$HOME/lock" || exit 9; "$@"; rmdir "$HOME/lock"`, "sh"}, testkit.Mock(t, "locking")...)...))
	for _, command := range [][]string{{"doctor"}, {"profile", "--sessions", "1"}} {
		u.run("warm", "-c", "servers.json")
		if _, err := os.Stat(filepath.Join(u.dir, "lock")); err != nil {
			t.Fatal("no spare holds the lock:", err)
		}
		if outcome := u.run(append(command, "-c", "servers.json")...); outcome.Status != 0 {
			t.Errorf("%v:\n%s", command, outcome.Stdout)
		}
	}
}
