package orphans

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// A client that only wanted the cached lists kills preheat just as that starts the server.
func TestKilledInTheMiddleOfAStart(t *testing.T) {
	t.Parallel()
	h := testkit.Home(t)
	mark := rand.Text()
	for round := range 40 {
		// The loop outlasts the test's patience, and still ends by itself.
		cmd := testkit.Command(t, h, "run", "--", "sh", "-c", "for i in 1 2 3; do sleep 30; done", mark)
		input, err := cmd.StdinPipe()
		check(t, err)
		check(t, cmd.Start())
		_, err = fmt.Fprintln(input, initialize)
		check(t, err)
		// The moments that matter are too short to sleep towards.
		for began := time.Now(); len(children(cmd.Process.Pid)) <= round%2; {
			if time.Since(began) > testkit.Patience {
				t.Fatal("preheat started nothing")
			}
		}
		check(t, cmd.Process.Kill())
		_ = cmd.Wait()
	}
	testkit.Eventually(t, "no server is left", func() bool {
		files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, file := range files {
			if line, _ := os.ReadFile(file); bytes.Contains(line, []byte(mark)) {
				return false
			}
		}
		return true
	})
}
