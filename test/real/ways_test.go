// Package real_test shows that real servers and the official SDKs cannot tell preheat from a direct connection.
package real_test

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/text"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "4") // a test waits for its server to exit about as long as it works
	os.Exit(m.Run())
}

// A way is one session with a server.
type way struct {
	Command []string `json:"command"`
	// Gate is a file that the server waits for. A client makes it once it has its lists.
	Gate string `json:"gate"`
}

func (w way) openGate(t *testing.T) {
	t.Helper()
	if err := os.WriteFile(w.Gate, nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

// A transcript is what a client saw, by the step that it took.
type transcript map[string]jsonrpc.Value

// everyWay holds the same conversation direct, through a cold shim and through a warm one, and
// returns the first. In the last the server cannot start until the lists are in, so they are the cache's.
func everyWay(t *testing.T, server []string, converse func(way) transcript) transcript {
	t.Helper()
	gate := filepath.Join(t.TempDir(), "gate")
	const wait = `until [ -e "$0" ]; do sleep 0.02; done; exec "$@"`
	direct := way{slices.Concat([]string{testkit.Program(t, "sh"), "-c", wait, gate}, server), gate}
	shim := way{slices.Concat([]string{testkit.Binary(t), "run", "--home", string(testkit.Home(t)), "--name", "real", "--"}, direct.Command), gate}

	direct.openGate(t)
	want := converse(direct)
	compare(t, "cold", converse(shim), want)
	if err := os.Remove(gate); err != nil {
		t.Fatal(err)
	}
	compare(t, "cached", converse(shim), want)
	return want
}

func compare(t *testing.T, how string, got, want transcript) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("%s: the steps were %v, want %v", how, slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	}
	for step := range want {
		var a, b any
		if json.Unmarshal(got[step], &a) != nil || json.Unmarshal(want[step], &b) != nil || !reflect.DeepEqual(a, b) {
			t.Errorf("%s: %s differs\n got: %s\nwant: %s", how, step, text.Clip(string(got[step]), 1500), text.Clip(string(want[step]), 1500))
		}
	}
}

// A call is a tool call, and a part of what its result must hold.
type call struct {
	Name      string        `json:"name"`
	Arguments jsonrpc.Value `json:"arguments"`
	Progress  int           `json:"progress"` // how many reports to ask for and await
	want      string
}
