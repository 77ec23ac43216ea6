// Package conformance runs the official MCP conformance suite against the real binary.
package conformance

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

var revisions = []string{mcp.LatestLegacy, mcp.LatestModern}

// suite returns the suite's command with these arguments, to run in a scratch folder.
func suite(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	main := filepath.Join(testkit.NodeModule(t, "@modelcontextprotocol/conformance"), "dist", "index.js")
	node := testkit.Program(t, "node")
	if exec.Command(node, "-e", "process.exit(parseInt(process.versions.node) < 22 ? 1 : 0)").Run() != nil {
		testkit.Missing(t, "the conformance suite needs Node 22 or newer")
	}
	cmd := exec.Command(node, append([]string{main}, args...)...)
	cmd.Dir = t.TempDir()
	return cmd
}

// reference builds one of the Go SDK's conformance programs, at the version in go.mod.
func reference(t *testing.T, name string) string {
	t.Helper()
	dir := t.TempDir()
	build := exec.Command("go", "build", "-ldflags=-w", "-o", dir, "github.com/modelcontextprotocol/go-sdk/conformance/"+name)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	path, err := exec.LookPath(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}
