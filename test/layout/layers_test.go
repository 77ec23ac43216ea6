package layout

import (
	"go/ast"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// layers are the folders of internal, from the top down. A package may import its own layer and those below.
var layers = [][]string{
	{"testkit"},
	{"cli"},
	{"inspect"},
	{"config"},
	{"proxy"},
	{"transport"},
	{"state"},
	{"server"},
	{"mock"},
	{"mcp"},
	{"jsonrpc"},
	{"secret", "text", "version", "awake", "backoff"},
}

func layerOf(t *testing.T, folder string) int {
	t.Helper()
	top, _, _ := strings.Cut(strings.TrimPrefix(folder, "internal/"), "/")
	layer := slices.IndexFunc(layers, func(tops []string) bool { return slices.Contains(tops, top) })
	if layer < 0 {
		t.Fatalf("%s is in no layer: add it here and to ARCHITECTURE.md", folder)
	}
	return layer
}

func importsOf(s source) []string {
	var paths []string
	for _, spec := range s.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		paths = append(paths, path)
	}
	return paths
}

func TestImportsPointDown(t *testing.T) {
	for _, s := range sources(t) {
		if s.isTest() || !strings.HasPrefix(s.path, "internal/") {
			continue
		}
		for _, path := range importsOf(s) {
			folder, ours := strings.CutPrefix(path, module)
			if ours && layerOf(t, folder) < layerOf(t, s.folder()) {
				t.Errorf("%s imports %s, which is in a higher layer", s.path, folder)
			}
		}
	}
}

func TestPureStateMachinesStayPure(t *testing.T) {
	pure := []string{"internal/mcp/handshake", "internal/mcp/bridge", "internal/proxy/upstream/lifecycle", "internal/proxy/upstream/guard"}
	for _, s := range sources(t) {
		for _, path := range importsOf(s) {
			impure := slices.Contains([]string{"sync", "sync/atomic", "os", "io", "net", "context"}, path)
			if impure && !s.isTest() && slices.Contains(pure, s.folder()) {
				t.Errorf("%s imports %s, but must have no goroutine, lock or I/O", s.path, path)
			}
		}
	}
}

func TestOnlyPackageStateLocksFiles(t *testing.T) {
	for _, s := range sources(t) {
		if slices.Contains(importsOf(s), "github.com/gofrs/flock") && s.folder() != "internal/state" {
			t.Errorf("%s imports flock: use state.Lock", s.path)
		}
	}
}

// Every package of the binary is initialised before a shim's first reply. GODEBUG=inittrace=1 shows what each costs.
func TestTheBinaryImportsNothingThatSlowsItsLaunch(t *testing.T) {
	banned := map[string]string{
		"github.com/modelcontextprotocol/go-sdk/mcp": "it builds schemas and regular expressions as it loads; it is for tests",
		"github.com/google/jsonschema-go/jsonschema": "it compiles regular expressions and fills tables as it loads",
		"html/template":             "it fills its tables of escapes as it loads; the reports escape with package html",
		"encoding/gob":              "it registers its types by reflection as it loads",
		"expvar":                    "it registers HTTP handlers as it loads",
		"net/http/pprof":            "it registers HTTP handlers as it loads",
		"testing":                   "it belongs in tests, and makes the binary larger to map",
		"time/tzdata":               "it adds 400 KB to a binary that every shim maps",
		"runtime/cgo":               "a dynamic binary takes twice as long to start",
		"github.com/muesli/termenv": "it queries the terminal as it loads",
	}
	list := exec.Command("go", "list", "-deps", "./cmd/preheat")
	list.Dir = testkit.Root()
	list.Env = append(list.Environ(), "CGO_ENABLED=0", "GOFLAGS=")
	out, err := list.Output()
	imported := strings.Fields(string(out))
	if err != nil || !slices.Contains(imported, module+"internal/cli") {
		t.Fatalf("go list gave %q: %v", out, err)
	}
	for _, path := range imported {
		if reason, is := banned[path]; is {
			t.Errorf("the binary imports %s, but %s", path, reason)
		}
	}
}

func TestTheCoreNamesNoClient(t *testing.T) {
	var names []string
	for _, client := range config.MCPClients() {
		names = append(names, strconv.Quote(client.ID), strconv.Quote(client.Name))
	}
	for _, s := range sources(t) {
		if s.isTest() || !strings.HasPrefix(s.path, "internal/") || layerOf(t, s.folder()) <= layerOf(t, "config") {
			continue
		}
		for node := range ast.Preorder(s.File) {
			if literal, ok := node.(*ast.BasicLit); ok && slices.Contains(names, literal.Value) {
				t.Errorf("%s: %s belongs in the table of clients, with a field for what sets it apart", s.place(node), literal.Value)
			}
		}
	}
}
