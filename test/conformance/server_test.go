package conformance

import (
	"regexp"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// TestServer puts one gateway in front of the Go SDK's reference server on stdio: first with
// nothing cached, and then again with the catalogues of that run.
func TestServer(t *testing.T) {
	suite(t) // skips before anything is built
	config := testkit.Commands{"everything": {reference(t, "everything-server")}}.File(t)
	home := testkit.Home(t)
	for _, round := range []string{"cold", "warm"} {
		front := testkit.StartFront(t, testkit.Command(t, home, "serve", "-c", config, "--bare", "--no-auth"))
		for _, revision := range revisions {
			t.Run(round+"/"+revision, func(t *testing.T) {
				outcome := testkit.RunCommand(t, suite(t, "server", "--url", front.URL, "--requirements", revision))
				_, summary, _ := strings.Cut(outcome.Stdout, "=== SUMMARY ===")
				// The status covers the required scenarios. Of the others, only those of the tasks
				// extension may fail: the reference server has no tasks.
				verdicts := regexp.MustCompile(`(?m)^(✓|✗) (\S+):`).FindAllStringSubmatch(summary, -1)
				for _, verdict := range verdicts {
					if verdict[1] == "✗" && !strings.HasPrefix(verdict[2], "tasks-") {
						t.Errorf("%s failed", verdict[2])
					}
				}
				if outcome.Status != 0 || len(verdicts) < 30 || t.Failed() {
					t.Errorf("the suite ran %d scenarios and exited with %d:\n%s%s", len(verdicts), outcome.Status, outcome.Stdout, outcome.Stderr)
				}
			})
		}
		front.Terminate()
		front.Wait()
	}
}
