package transport_test

import (
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/transport"
)

type transcript []string

func (t *transcript) Send(m jsonrpc.Message)   { *t = append(*t, "message "+string(m.ID)) }
func (t *transcript) Failed(f jsonrpc.Failure) { *t = append(*t, "failed "+string(f.ID)) }
func (*transcript) Flush()                     {}

func TestWhatAServersLinesComeTo(t *testing.T) {
	const (
		reply   = `{"jsonrpc":"2.0","id":1,"result":{}}`
		request = `{"jsonrpc":"2.0","id":2,"method":"roots/list"}`
	)
	for stdout, want := range map[string]string{
		"\x1b[2K\r" + request:             "noise, message 2",
		"Loading..." + reply:              "noise, message 1",
		"received: " + request:            "noise",
		request + "\nworking... " + reply: "message 2, noise, message 1",
		request + "\nreceived: " + strings.Replace(reply, "1", "2", 1): "message 2, noise",
		"[" + reply + "," + request + "]":                              "message 1, message 2",
		`[{"jsonrpc":"2.0","id":3},` + reply + "]":                     "message 1, noise, failed 3",
		`[1,2,3]`:                                   "noise",
		`{"id":1,"result":{}}`:                      "noise, message 1",
		`{"level":"info","id":1,"result":"ok"}`:     "noise",
		`{"jsonrpc":"2.0","id":1}`:                  "noise, failed 1",
		`{"jsonrpc":"2.0","id":1,"error":"boom"}`:   "noise, failed 1",
		`{"result":NaN,"jsonrpc":"2.0","id":1}`:     "noise, failed 1",
		`{"jsonrpc":"2.0","id":1,"method":"a",ouch`: "noise",
	} {
		var got transcript
		err := transport.ReadStream(strings.NewReader(stdout), &got, func([]byte) { got = append(got, "noise") })
		if err != nil || strings.Join(got, ", ") != want {
			t.Errorf("%q gives %q, %v; want %s", stdout, got, err, want)
		}
	}
}

func TestNoArgumentAndNoResultIsLogged(t *testing.T) {
	const broken = " bytes that look like a message but are not valid JSON"
	for _, c := range []struct{ stdout, want string }{
		{"listening on {port: 80}", "listening on {port: 80}"},
		{`{"level":"info","msg":"up"}`, `{"level":"info","msg":"up"}`},
		{`{"jsonrpc":"2.0","id":1,"result":{"pay":NaN}}`, "45" + broken},
		{`{"jsonrpc":"2.0","id":{},"result":"pay"}`, "40 bytes that look like a message but are not a JSON-RPC 2.0 message"},
		{`[{"jsonrpc":"2.0","result":"pay"}]`, "[33 bytes that look like a message but are not a JSON-RPC 2.0 message"},
		{`got {"jsonrpc":"2.0","id":1,"method":"m","params":"pay"}`, "got (a message, left out)"},
		{`sent {'id': 1, 'result': 'pay'}`, "sent 26" + broken},
		{`{"result":"pay` + `{"jsonrpc":"2.0","id":1,"result":{}}`, "50" + broken},
		{"{\"result\":\"a }\npay\n\"}\nbye", "14" + broken + "|3" + broken + "|2" + broken + "|bye"},
		{"{\n\"result\": {\n\"a\": \"pay\"\n}\n}\nbye", "{|11" + broken + "|10" + broken + "|1" + broken + "|}|bye"},
		{`{"result":["pay"` + "\n" + `{"jsonrpc":"2.0","method":"m"}` + "\nbye", "16" + broken + "|bye"},
	} {
		var logged []string
		err := transport.ReadStream(strings.NewReader(c.stdout), &transcript{}, func(line []byte) { logged = append(logged, string(line)) })
		if got := strings.Join(logged, "|"); err != nil || got != c.want {
			t.Errorf("%q is logged as %q, %v; want %q", c.stdout, got, err, c.want)
		}
	}
}
