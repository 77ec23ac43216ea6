package bridge

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// play runs a conversation through a bridge. "client" and "server" lines are what those send;
// "->client" and "->server" lines are all that the bridge must then send, in order. A "wait" line
// passes time. Messages leave out "jsonrpc", and "io/" is short for the protocol's key prefix.
func play(t *testing.T, newBridge func(toServer, toClient func(jsonrpc.Message)) Bridge, script string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		var sent []string
		record := func(to string) func(jsonrpc.Message) {
			return func(m jsonrpc.Message) { sent = append(sent, to+" "+string(m.Bytes())) }
		}
		bridge := newBridge(record("->server"), record("->client"))
		for line := range strings.Lines(script) {
			who, text, _ := strings.Cut(strings.TrimSpace(line), " ")
			whole := strings.Replace(strings.ReplaceAll(text, `"io/`, `"io.modelcontextprotocol/`), "{", `{"jsonrpc":"2.0",`, 1)
			switch who {
			case "":
			case "wait":
				d, _ := time.ParseDuration(text)
				time.Sleep(d)
			case "client", "server":
				if len(sent) > 0 {
					t.Fatalf("before %s %s\nunexpected: %s", who, text, sent[0])
				}
				deliver(t, bridge, who, []byte(whole))
			default:
				if len(sent) == 0 {
					t.Fatalf("missing: %s %s", who, text)
				}
				if to, got, _ := strings.Cut(sent[0], " "); to != who || !sameJSON(t, got, whole) {
					t.Fatalf("\n got %s\nwant %s %s", sent[0], who, whole)
				}
				sent = sent[1:]
			}
		}
		if len(sent) > 0 {
			t.Fatalf("unexpected at the end: %s", sent[0])
		}
	})
}

// deliver wipes the line afterwards, as a reader that reuses its buffer would.
func deliver(t *testing.T, bridge Bridge, from string, line []byte) {
	t.Helper()
	m, err := jsonrpc.Parse(line)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	if from == "client" {
		bridge.FromClient(m)
	} else {
		bridge.FromServer(m)
	}
	clear(line)
}

func sameJSON(t *testing.T, a, b string) bool {
	t.Helper()
	var decoded [2]any
	for i, text := range []string{a, b} {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&decoded[i]); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
	return reflect.DeepEqual(decoded[0], decoded[1])
}

// FuzzBridges gives both bridges any lines from either side. What they send must stay JSON-RPC.
func FuzzBridges(f *testing.F) {
	for _, script := range legacyScripts {
		f.Add(expandLegacy(legacyHandshake+script), true)
	}
	for _, script := range modernScripts {
		f.Add(expandModern(modernHandshake+script), false)
	}
	f.Fuzz(func(t *testing.T, script string, legacy bool) {
		check := func(m jsonrpc.Message) {
			if _, err := jsonrpc.Parse(m.Bytes()); err != nil {
				t.Fatalf("%s: %v", m.Bytes(), err)
			}
		}
		bridge := ForModernClient(check, check)
		if legacy {
			bridge = ForLegacyClient(check, check)
		}
		for line := range strings.Lines(strings.ReplaceAll(script, `"io/`, `"io.modelcontextprotocol/`)) {
			who, text, _ := strings.Cut(strings.TrimSpace(line), " ")
			whole := []byte(strings.Replace(text, "{", `{"jsonrpc":"2.0",`, 1))
			if m, err := jsonrpc.Parse(whole); err == nil && m.Kind != jsonrpc.Batch && (who == "client" || who == "server") {
				deliver(t, bridge, who, whole)
			}
		}
	})
}
