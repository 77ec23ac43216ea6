package mux_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/mux"
)

// A tape records what one party was sent, once it has been flushed.
type tape struct {
	mu              sync.Mutex
	queued, flushed []string
}

func (t *tape) Send(m jsonrpc.Message) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queued = append(t.queued, strings.TrimSuffix(strings.TrimPrefix(string(m.Bytes()), `{"jsonrpc":"2.0",`), "}"))
}

func (t *tape) Flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flushed = append(t.flushed, t.queued...)
	t.queued = nil
}

// play runs a script. "a> M" has a send M, "a< M" is what a must have got by then, s is the
// server and l the log. M is a message's members after jsonrpc; one that ends in … is a prefix. Nobody may get
// anything that the script does not name.
func play(t *testing.T, script string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		tapes := map[byte]*tape{'s': {}, 'a': {}, 'b': {}, 'c': {}, 'l': {}}
		m := mux.New(tapes['s'])
		m.Unclaimed = func(msg jsonrpc.Message) {
			tapes['l'].Send(msg)
			tapes['l'].Flush()
		}
		sinks := map[byte]jsonrpc.Sink{'s': m, 'a': m.Join(tapes['a']), 'b': m.Join(tapes['b']), 'c': m.Join(tapes['c'])}
		quiet := func(before string) {
			for who, tape := range tapes {
				if rest := slices.Concat(tape.flushed, tape.queued); len(rest) > 0 {
					t.Fatalf("before %s\n%c also got %s", before, who, rest)
				}
			}
		}
		for line := range strings.Lines(script) {
			line = strings.TrimSpace(line)
			if line == "" {
				continue
			}
			who := line[0]
			rest := line[3:]
			if line[1] == '<' {
				got := &tapes[who].flushed
				prefix, loose := strings.CutSuffix(rest, "…")
				if len(*got) == 0 || (*got)[0] != rest && (!loose || !strings.HasPrefix((*got)[0], prefix)) {
					t.Fatalf("want %s\n got %s", line, *got)
				}
				*got = (*got)[1:]
				continue
			}
			quiet(line)
			switch rest {
			case "leaves":
				sinks[who].(*mux.Client).Leave()
			case "takes a minute":
				time.Sleep(time.Minute)
			default:
				raw := []byte(`{"jsonrpc":"2.0",` + rest + "}")
				msg, err := jsonrpc.Parse(raw)
				if err != nil {
					t.Fatalf("%s: %v", line, err)
				}
				sinks[who].Send(msg)
				clear(raw) // as a reader reuses its buffer
				sinks[who].Flush()
			}
			synctest.Wait()
		}
		quiet("the end")
	})
}

const opened = `
	a> "id":0,"method":"initialize"
	s< "id":1,"method":"initialize"
	b> "id":"x","method":"initialize"
	s> "id":1,"result":{"v":1}
	a< "id":0,"result":{"v":1}
	b< "id":"x","result":{"v":1}
	a> "method":"notifications/initialized"
	s< "method":"notifications/initialized"
	b> "method":"notifications/initialized"
`

const modern = `"io.modelcontextprotocol/protocolVersion":"2026-07-28"`

func TestRouting(t *testing.T) {
	for name, script := range map[string]string{
		"a late client gets the stored result": opened + `
			c> "id":9,"method":"initialize"
			c< "id":9,"result":{"v":1}`,
		"roots do not outlast the client that gave them": `
			a> "id":0,"method":"initialize","params":{"capabilities":{"roots":{"listChanged":true}}}
			s< "id":1,"method":"initialize"…
			s> "id":1,"result":{}
			a< "id":0,"result":{}
			a> "method":"notifications/initialized"
			s< "method":"notifications/initialized"
			s> "id":7,"method":"roots/list"
			a< "id":7,"method":"roots/list"
			a> "id":7,"result":{}
			s< "id":7,"result":{}
			a> leaves
			b> "id":0,"method":"initialize"
			b< "id":0,"result":{}
			b> "method":"notifications/initialized"
			s< "method":"notifications/roots/list_changed"
			s> "id":8,"method":"roots/list"
			b< "id":8,"method":"roots/list"
			b> "id":8,"result":{}
			s< "id":8,"result":{}
			c> "id":0,"method":"initialize"
			c< "id":0,"result":{}
			c> "method":"notifications/initialized"
			b> leaves
			s< "method":"notifications/roots/list_changed"`,
		"the handshake outlives the client that began it": `
			a> "id":0,"method":"initialize"
			s< "id":1,"method":"initialize"
			b> "id":0,"method":"initialize"
			a> leaves
			s> "id":1,"result":{}
			b< "id":0,"result":{}
			b> "method":"notifications/initialized"
			s< "method":"notifications/initialized"`,
		"a refused handshake is not stored": `
			a> "id":0,"method":"initialize"
			s< "id":1,"method":"initialize"
			s> "id":1,"error":{"code":1}
			a< "id":0,"error":{"code":1}
			b> "id":0,"method":"initialize"
			s< "id":2,"method":"initialize"`,
		"a sloppy server's replies still arrive": `
			a> "id":"d","method":"server/discover"
			s< "id":1,"method":"server/discover"
			s> "id":null,"error":{"code":-32601}
			a< "id":"d","error":{"code":-32601}
			a> "id":0,"method":"initialize"
			s< "id":2,"method":"initialize"
			s> "id":"2","result":{}
			a< "id":0,"result":{}`,
		"equal ids and tokens stay apart": opened + `
			a> "id":7,"method":"tools/call","params":{"_meta":{"progressToken":"t"}}
			s< "id":2,"method":"tools/call","params":{"_meta":{"progressToken":2}}
			b> "id":7,"method":"tools/call","params":{"_meta":{"progressToken":"t"}}
			s< "id":3,"method":"tools/call","params":{"_meta":{"progressToken":3}}
			s> "method":"notifications/progress","params":{"progressToken":3,"progress":1}
			b< "method":"notifications/progress","params":{"progressToken":"t","progress":1}
			b> "method":"notifications/cancelled","params":{"requestId":7}
			s< "method":"notifications/cancelled","params":{"requestId":3}
			b> "method":"notifications/cancelled","params":{"requestId":2}
			s> "id":3,"result":{}
			s> "id":2,"result":{"n":12345678901234567890}
			a< "id":7,"result":{"n":12345678901234567890}
			s> "id":2,"result":{}
			s> "method":"notifications/progress","params":{"progressToken":2,"progress":1}`,
		"a leaving client's calls are cancelled and the server's requests to it refused": opened + `
			a> "id":7,"method":"tools/call"
			s< "id":2,"method":"tools/call"
			s> "id":0,"method":"elicitation/create"
			a< "id":0,"method":"elicitation/create"
			a> leaves
			s< "method":"notifications/cancelled","params":{"requestId":2,…
			s< "id":0,"error":…
			s> "id":2,"result":{}
			a> "id":8,"method":"tools/call"
			a> leaves`,
		"a request goes to the one caller, who alone may answer": opened + `
			a> "id":6,"method":"tools/list"
			s< "id":2,"method":"tools/list"
			b> "id":7,"method":"tools/call"
			s< "id":3,"method":"tools/call"
			s> "id":0,"method":"sampling/createMessage","params":{"_meta":{"progressToken":5}}
			b< "id":0,"method":"sampling/createMessage",…
			a> "method":"notifications/progress","params":{"progressToken":5}
			b> "method":"notifications/progress","params":{"progressToken":5}
			s< "method":"notifications/progress","params":{"progressToken":5}
			a> "id":0,"result":{"from":"a"}
			b> "id":0,"result":{"from":"b"}
			s< "id":0,"result":{"from":"b"}
			s> "id":1,"method":"elicitation/create"
			b< "id":1,"method":"elicitation/create"
			s> "method":"notifications/cancelled","params":{"requestId":1}
			b< "method":"notifications/cancelled","params":{"requestId":1}`,
		"a request is refused with no caller or two": opened + `
			s> "id":0,"method":"elicitation/create"
			s< "id":0,"error":…
			a> "id":7,"method":"tools/call"
			s< "id":2,"method":"tools/call"
			b> "id":7,"method":"tools/call"
			s< "id":3,"method":"tools/call"
			s> "id":1,"method":"elicitation/create"
			s< "id":1,"error":…
			s> "method":"notifications/message","params":{"level":"error"}
			l< "method":"notifications/message",…
			s> "id":2,"method":"ping"
			s< "id":2,"result":{}`,
		"a cancelled call stays a suspect for a while": opened + `
			a> "id":7,"method":"tools/call"
			s< "id":2,"method":"tools/call"
			a> leaves
			s< "method":"notifications/cancelled",…
			b> "id":7,"method":"tools/call"
			s< "id":3,"method":"tools/call"
			s> "id":0,"method":"elicitation/create"
			s< "id":0,"error":…
			s> takes a minute
			s> "id":1,"method":"elicitation/create"
			b< "id":1,"method":"elicitation/create"`,
		"the last client does not inherit what an earlier one set off": opened + `
			a> "id":7,"method":"tools/call"
			s< "id":2,"method":"tools/call"
			s> "id":2,"result":{}
			a< "id":7,"result":{}
			a> leaves
			s> "method":"notifications/message","params":{"level":"error"}
			l< "method":"notifications/message",…`,
		"what follows one client's reply does not go to the next caller": opened + `
			a> "id":7,"method":"tools/call"
			s< "id":2,"method":"tools/call"
			s> "id":2.0,"result":{}
			a< "id":7,"result":{}
			s> takes a minute
			b> "id":7,"method":"tools/call"
			s< "id":3,"method":"tools/call"
			s> "method":"notifications/message","params":{"data":"a's row"}
			l< "method":"notifications/message","params":{"data":"a's row"}
			a> leaves
			s> "method":"notifications/custom"
			l< "method":"notifications/custom"
			s> takes a minute
			s> "method":"notifications/custom"
			b< "method":"notifications/custom"`,
		"the only client hears everything": opened + `
			a> leaves
			s> "method":"notifications/message","params":{"level":"debug"}
			b< "method":"notifications/message","params":{"level":"debug"}`,
		"roots come from the latest client, then any, and wait for one": opened + `
			s> "id":0,"method":"roots/list"
			b< "id":0,"method":"roots/list"
			b> leaves
			a< "id":0,"method":"roots/list"
			a> leaves
			c> "id":0,"method":"initialize"
			c< "id":0,"result":{"v":1}
			c> "method":"notifications/initialized"
			c< "id":0,"method":"roots/list"
			c> "id":0,"result":{"roots":[]}
			s< "id":0,"result":{"roots":[]}`,
		"subscriptions are counted": opened + `
			a> "id":1,"method":"resources/subscribe","params":{"uri":"f:/d"}
			s< "id":2,"method":"resources/subscribe","params":{"uri":"f:/d"}
			s> "id":2,"result":{}
			a< "id":1,"result":{}
			s> "method":"notifications/resources/updated","params":{"uri":"f:/d/x"}
			a< "method":"notifications/resources/updated",…
			s> "method":"notifications/resources/updated","params":{"uri":"f:/dx"}
			b> "id":1,"method":"resources/subscribe","params":{"uri":"f:/d"}
			b< "id":1,"result":{}
			a> "id":2,"method":"resources/unsubscribe","params":{"uri":"f:/d"}
			a< "id":2,"result":{}
			s> "method":"notifications/resources/updated","params":{"uri":"f:/d"}
			b< "method":"notifications/resources/updated",…
			s> "method":"notifications/tools/list_changed"
			a< "method":"notifications/tools/list_changed"
			b< "method":"notifications/tools/list_changed"
			b> leaves
			s< "id":3,"method":"resources/unsubscribe","params":{"uri":"f:/d"}
			s> "id":3,"result":{}`,
		"each client has its own log level": opened + `
			a> "id":1,"method":"logging/setLevel","params":{"level":"error"}
			s< "id":2,"method":"logging/setLevel","params":{"level":"info"}
			a> "id":2,"method":"tools/call"
			s< "id":3,"method":"tools/call"
			s> "method":"notifications/message","params":{"level":"info"}
			s> "method":"notifications/message","params":{"level":"alert"}
			a< "method":"notifications/message","params":{"level":"alert"}
			s> "id":3,"result":{}
			a< "id":2,"result":{}
			a> leaves
			s< "method":"notifications/cancelled",…
			s> takes a minute
			b> "id":2,"method":"tools/call"
			s< "id":4,"method":"tools/call"
			s> "method":"notifications/message","params":{"level":"info"}
			b< "method":"notifications/message","params":{"level":"info"}`,
		"a task belongs to its maker": opened + `
			a> "id":1,"method":"tools/call","params":{"task":{},"_meta":{"progressToken":"p"}}
			s< "id":2,"method":"tools/call",…
			s> "id":2,"result":{"task":{"taskId":"T"}}
			a< "id":1,"result":{"task":{"taskId":"T"}}
			s> "method":"notifications/progress","params":{"progressToken":2}
			a< "method":"notifications/progress","params":{"progressToken":"p"}
			b> "id":1,"method":"tasks/cancel","params":{"taskId":"T"}
			b< "id":1,"error":{"code":-32602,…
			b> "id":2,"method":"tasks/list"
			s< "id":3,"method":"tasks/list"
			s> "id":0,"method":"elicitation/create","params":{"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"T"}}}
			a< "id":0,"method":"elicitation/create",…
			a> "id":0,"result":{}
			s< "id":0,"result":{}
			s> "id":3,"result":{"tasks":[{"taskId":"T"}]}
			b< "id":2,"result":{"tasks":[]}
			s> "method":"notifications/tasks/status","params":{"taskId":"T","status":"working"}
			a< "method":"notifications/tasks/status",…
			a> leaves
			s< "id":4,"method":"tasks/cancel","params":{"taskId":"T"}`,
		"listens keep their ids": `
			a> "id":"L","method":"subscriptions/listen"
			s< "id":1,"method":"subscriptions/listen"
			b> "id":"L","method":"subscriptions/listen"
			s< "id":2,"method":"subscriptions/listen"
			s> "method":"notifications/tools/list_changed","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":2}}
			b< "method":"notifications/tools/list_changed","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":"L"}}
			s> "id":2,"result":{"_meta":{"io.modelcontextprotocol/subscriptionId":2}}
			b< "id":"L","result":{"_meta":{"io.modelcontextprotocol/subscriptionId":"L"}}
			s> "method":"notifications/cancelled","params":{"requestId":1}
			a< "method":"notifications/cancelled","params":{"requestId":"L"}
			a> leaves`,
		"a modern log goes to the request that asked for logs": `
			a> "id":1,"method":"tools/call","params":{"_meta":{` + modern + `}}
			s< "id":1,…
			s> "method":"notifications/message","params":{"level":"info"}
			l< "method":"notifications/message",…
			b> "id":1,"method":"tools/call","params":{"_meta":{` + modern + `,"io.modelcontextprotocol/logLevel":"info"}}
			s< "id":2,…
			s> "method":"notifications/message","params":{"level":"info"}
			b< "method":"notifications/message",…
			c> "id":1,"method":"tasks/get","params":{"taskId":"T","_meta":{` + modern + `}}
			s< "id":3,"method":"tasks/get",…`,
	} {
		t.Run(name, func(t *testing.T) { play(t, script) })
	}
}

func TestFailureBecomesAnError(t *testing.T) {
	m := mux.New(&tape{})
	out := &tape{}
	m.Join(out).Send(jsonrpc.NewRequest(jsonrpc.String("x"), "tools/call", nil))
	m.Failed(jsonrpc.Failure{ID: jsonrpc.Int(1), Err: errors.New("sent junk")})
	if want := `"id":"x","error":{"code":-32603,"message":"The MCP server sent junk"}`; !slices.Equal(out.queued, []string{want}) {
		t.Errorf("got %s, want %s", out.queued, want)
	}
}

// echoing returns a Mux whose server answers from within Send and under a lock, as a session does.
func echoing() *mux.Mux {
	var m *mux.Mux
	var mu sync.Mutex
	m = mux.New(jsonrpc.SinkFunc(func(msg jsonrpc.Message) {
		mu.Lock()
		defer mu.Unlock()
		if msg.Method == "ask" {
			m.Send(jsonrpc.NewRequest(msg.ID, "ping", nil))
		}
		if msg.Kind == jsonrpc.Request {
			m.Send(jsonrpc.NewResult(msg.ID, msg.Body))
		}
	}))
	return m
}

func TestServerMayAnswerFromWithinSend(t *testing.T) {
	m := echoing()
	var clients sync.WaitGroup
	for n := range int64(8) {
		clients.Go(func() {
			out := &tape{}
			c := m.Join(out)
			defer c.Leave()
			for id := range int64(200) {
				c.Send(jsonrpc.NewRequest(jsonrpc.Int(id), "ask", jsonrpc.Array(jsonrpc.Int(n))))
				if want := fmt.Sprintf(`"id":%d,"result":[%d]`, id, n); !out.holds(want) {
					t.Errorf("client %d did not get %s", n, want)
				}
			}
		})
	}
	clients.Wait()
}

func (t *tape) holds(line string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Contains(t.queued, line) || slices.Contains(t.flushed, line)
}

func BenchmarkClientPerRequest(b *testing.B) {
	m := echoing()
	out := jsonrpc.SinkFunc(func(jsonrpc.Message) {})
	request := jsonrpc.NewRequest(jsonrpc.Int(1), "tools/call", jsonrpc.Value(`{"name":"echo","arguments":{},"_meta":{`+modern+`}}`))
	b.ReportAllocs()
	for b.Loop() {
		c := m.Join(out)
		c.Send(request)
		c.Flush()
		c.Leave()
	}
}
