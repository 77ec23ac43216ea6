package report

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// awkward is text that a server or a config may hold, and that must arrive as it is.
const awkward = `"><img src=x onerror=f()></title></svg><script>f()</script>&amp; 100%s`

func sampleProfile() *profile.Report {
	boundary := func(samples ...float64) *profile.Boundary {
		return &profile.Boundary{Summary: profile.Summary{N: len(samples), P50: samples[0], Max: slices.Max(samples), TooFew: []string{"p99"}}, Samples: samples}
	}
	return &profile.Report{Advice: []string{awkward}, Servers: []*profile.Server{
		{
			Name: awkward, ServerInfo: jsonrpc.String(awkward), ReadyMS: 210, Tools: 3, MemoryBytes: 1 << 26, Advice: []string{awkward},
			Connect: boundary(200, 210, 32_000), List: boundary(0, 0.4), Call: boundary(0.02, 0.03, 12),
		},
		{Name: "search", ReadyMS: 1030, Connect: boundary(1030), List: boundary(1)},
		{Name: "dead", Connect: &profile.Boundary{Summary: profile.Summary{Exits: 3}}, List: new(profile.Boundary), Failure: awkward, LastOutput: []string{strings.Repeat(awkward, 5)}},
	}}
}

func sampleComparison() *demo.Report {
	r := &demo.Report{Rounds: 3, Servers: []string{"fs", awkward}, Call: awkward, Skipped: []demo.Skip{{Server: awkward, Cause: awkward}}, Strategies: map[demo.Strategy]demo.Result{}}
	for i, strategy := range demo.Strategies() {
		listed := []float64{2907, 1065, 4, 4}[i]
		r.Strategies[strategy] = demo.Result{ToolsMS: listed, ReadyMS: max(listed, 1065), Timeline: []demo.Lane{
			{Server: "fs", ListedMS: 3, ReadyMS: 186}, {Server: awkward, ListedMS: listed, ReadyMS: max(listed, 1065)},
		}}
	}
	return r
}

func TestInChromium(t *testing.T) {
	nothing := &profile.Report{Servers: sampleProfile().Servers[2:], Interrupted: true}
	files := map[string]struct {
		content []byte
		charts  int
		says    []string
	}{
		"profile.html": {Page(sampleProfile(), nil, time.Now()), 4, []string{"2 of 3", "ceiling 96 s", "3 × 32000 ms", "3 exits", "every tool at 1,240 ms"}},
		"demo.html":    {Page(nil, sampleComparison(), time.Now()), 2, []string{"every tool at 2,907 ms", "a call sent at once returns", "What the first turn sees"}},
		"nothing.html": {Page(nothing, nil, time.Now()), 0, []string{"0 of 1", "Interrupted"}},
		"stats.html":   {StatsPage(sampleStats(t), time.Now()), 2, []string{"1,029", "Not called", "gained search_code", "1 overdue call"}},
		"picture.svg":  {Picture(*sampleComparison()), 1, []string{"every tool at 4.0 ms"}},
	}
	args := []string{filepath.Join("testdata", "inspect.mjs"), testkit.NodeModule(t, "playwright-core"), testkit.Program(t, "chromium")}
	dir := t.TempDir()
	for name, file := range files {
		path := filepath.Join(dir, name)
		args = append(args, path)
		err := os.WriteFile(path, file.content, 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
	outcome := testkit.RunCommand(t, exec.Command(testkit.Program(t, "node"), args...))
	var views []struct {
		File, ColorScheme, Text                   string
		Complaints, Elements, Attributes, Clipped []string
		Requests, Charts                          int
		Dark, Overflows                           bool
		Contrast                                  float64
	}
	if err := json.Unmarshal([]byte(outcome.Stdout), &views); err != nil || len(views) != 2*len(files) {
		t.Fatalf("%v\n%s", err, outcome.Stderr)
	}
	for _, view := range views {
		t.Run(filepath.Base(view.File)+" "+view.ColorScheme, func(t *testing.T) {
			file := files[filepath.Base(view.File)]
			testkit.Has(t, view.Text, append(file.says, awkward)...)
			testkit.Lacks(t, view.Text, "%!", "NaN")
			testkit.Lacks(t, strings.Join(append(view.Elements, view.Attributes...), " "), "script", "img", "onerror", "src", "href", "parsererror")
			testkit.Equal(t, "requests", view.Requests, 1)
			testkit.Equal(t, "complaints", strings.Join(view.Complaints, "\n"), "")
			testkit.Equal(t, "charts", view.Charts, file.charts)
			testkit.Equal(t, "is dark", view.Dark, view.ColorScheme == "dark")
			testkit.Equal(t, "cut off", strings.Join(view.Clipped, "\n"), "")
			testkit.Equal(t, "scrolls sideways", view.Overflows, false)
			if view.Contrast < 4.5 {
				t.Errorf("the faintest text has a contrast of %.1f", view.Contrast)
			}
		})
	}
}

func TestSentencesWrapUnderTheirLead(t *testing.T) {
	var out strings.Builder
	hang(&out, 32, "  db  ", 6, "one two three four five six seven eight nine ten")
	testkit.Equal(t, "wrapped", out.String(), "  db  one two three four five\n        six seven eight nine ten\n")
}
