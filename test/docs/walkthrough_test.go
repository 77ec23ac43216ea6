package docs

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// A step is a command in a console block, with the output that the page shows for it.
type step struct {
	command string
	output  string
}

func (p page) steps() []step {
	var steps []step
	for _, block := range p.blocks("console") {
		for _, text := range strings.Split("\n"+block, "\n$ ")[1:] {
			command, output, _ := strings.Cut(text, "\n")
			steps = append(steps, step{command: command, output: output})
		}
	}
	return steps
}

// landmark matches the lines that do not depend on which servers run: tables' headings, and the coverage.
var landmark = regexp.MustCompile(`(?m)^([A-Z]+  [A-Z ]+|Covered: .*)$`)

// A reader has the walk-through's home folder, with mocks in place of its two servers.
type reader struct {
	t    *testing.T
	home string
}

type claudeConfig struct {
	Servers map[string]entry `json:"mcpServers"`
}

type entry struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

func newReader(t *testing.T) reader {
	t.Helper()
	r := reader{t: t, home: testkit.Scratch(t)}
	// Install leaves an entry alone if its command is preheat, so the mocks run from a copy.
	program, err := os.ReadFile(testkit.Binary(t))
	if err != nil {
		t.Fatal(err)
	}
	mock := testkit.WriteProgram(t, filepath.Join(testkit.Scratch(t), "server"), program)
	config, err := json.Marshal(claudeConfig{Servers: map[string]entry{
		"files":  {Command: mock, Args: []string{"mock", "files"}},
		"memory": {Command: mock, Args: []string{"mock", "memory"}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	err = os.WriteFile(filepath.Join(r.home, ".claude.json"), config, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func (r reader) config() string {
	r.t.Helper()
	config, err := os.ReadFile(filepath.Join(r.home, ".claude.json"))
	if err != nil {
		r.t.Fatal(err)
	}
	return string(config)
}

func (r reader) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = r.home
	cmd.Env = []string{"HOME=" + r.home, "SHELL=/bin/bash", "PATH=/usr/bin:/bin"}
	return cmd
}

func (r reader) run(args ...string) testkit.Outcome {
	r.t.Helper()
	return testkit.RunCommand(r.t, r.command(testkit.Binary(r.t), args...))
}

// openSession does what a client would: it starts each entry as it now stands, and calls its tool.
func (r reader) openSession() {
	r.t.Helper()
	var config claudeConfig
	err := json.Unmarshal([]byte(r.config()), &config)
	if err != nil {
		r.t.Fatal(err)
	}
	for name, e := range config.Servers {
		client := testkit.Start(r.t, r.command(e.Command, e.Args...))
		client.Initialize()
		client.Tools()
		client.Call(name+"_query", `{}`)
		testkit.Eventually(r.t, "the call is on record", func() bool {
			return strings.Contains(r.run("stats").Stdout, name+"_query")
		})
	}
}

func (r reader) follow(s step) {
	r.t.Helper()
	outcome := r.run(strings.Fields(s.command)[1:]...)
	if outcome.Status != 0 {
		r.t.Fatalf("%s exited with %d:\n%s%s", s.command, outcome.Status, outcome.Stdout, outcome.Stderr)
	}
	for _, line := range captures(landmark, s.output) {
		testkit.Has(r.t, squeeze(outcome.Stdout), squeeze(line))
	}
}

// squeeze takes out the padding of columns.
func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestTheWalkthroughRuns(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the walk-through shows a Unix home folder")
	}
	t.Parallel()
	r := newReader(t)
	original := r.config()
	installed := false
	for _, s := range readPage(t, "docs/walkthrough.md").steps() {
		r.follow(s)
		if strings.HasPrefix(s.command, "preheat install") {
			installed = true
			r.openSession()
		}
	}
	testkit.Equal(t, "the walk-through installs preheat", installed, true)
	testkit.Equal(t, "the config after the last step", r.config(), original)
}
