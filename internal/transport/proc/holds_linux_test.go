package proc

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/preheat-mcp/preheat/internal/state"
)

func TestHoldings(t *testing.T) {
	expect := func(when string, want Holdings) {
		t.Helper()
		got, err := holdingsOf([]int{os.Getpid()})
		if err != nil || got != want {
			t.Errorf("%s: got %+v, %v", when, got, err)
		}
	}
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "s")} {
		listener, err := net.Listen(network, address)
		if err != nil {
			t.Fatal(err)
		}
		client, err := net.Dial(network, listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		expect("listening on "+network, Holdings{Port: true})
		_ = listener.Close()
		expect("only connected over "+network, Holdings{})
		_ = client.Close()
	}
	unlock, err := state.TryLock(filepath.Join(t.TempDir(), "lock"))
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	expect("with a lock", Holdings{Lock: true})
}
