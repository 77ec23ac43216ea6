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
		`{"id":1,"result":{}}`:                                         "noise, message 1",
		`{"level":"info","id":1,"result":"ok"}`:                        "noise",
		`{"jsonrpc":"2.0","id":1}`:                                     "noise, failed 1",
		`{"jsonrpc":"2.0","id":1,"error":"boom"}`:                      "noise, failed 1",
		`{"result":NaN,"jsonrpc":"2.0","id":1}`:                        "noise, failed 1",
		`{"jsonrpc":"2.0","id":1,"method":"a",ouch`:                    "noise",
	} {
		var got transcript
		err := transport.ReadStream(strings.NewReader(stdout), &got, func([]byte) { got = append(got, "noise") })
		if err != nil || strings.Join(got, ", ") != want {
			t.Errorf("%q gives %q, %v; want %s", stdout, got, err, want)
		}
	}
}
