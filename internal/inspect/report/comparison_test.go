package report

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/server"
)

func madeUpComparison(srv string, preheatToolsMS float64) demo.Report {
	result := func(spawned, listed, ready, first float64) demo.Result {
		r := demo.Result{
			PromptMS: 3.44, ToolsMS: listed, ReadyMS: ready, FirstMS: first, ThoughtMS: 45, MemoryBytes: int64(listed) << 20,
			Timeline: []demo.Lane{{Server: srv, SpawnMS: spawned, ListedMS: listed, ReadyMS: ready}},
		}
		for _, ms := range []float64{100, 250, 500, 750, 1000, 1250} {
			r.Coverage = append(r.Coverage, demo.Coverage{AtMS: ms, Servers: r.Sees(ms)})
		}
		return r
	}
	return demo.Report{
		Rounds: 3, Servers: []string{srv}, Call: "s/t", ThinkMS: 2000,
		Strategies: map[demo.Strategy]demo.Result{
			demo.Blocking: result(3600, 4600, 4600, 4645), demo.NonBlocking: result(0, 1000, 1000, 1045),
			demo.Preheat: result(0, preheatToolsMS, 1000, 1045), demo.Spare: result(0, 8, 8, 53),
		},
		Gate: []demo.Gate{{Need: []string{srv}, DeadlineMS: 400, Result: server.Result{WaitedMS: 401, Missing: []server.Missing{{Server: srv}}}}},
	}
}

func comparisonLines(r demo.Report) []string {
	var out strings.Builder
	Comparison(&out, r)
	return strings.Split(out.String(), "\n")
}

func TestComparisonInATerminal(t *testing.T) {
	lines := comparisonLines(madeUpComparison("search", 8))
	for _, want := range []string{
		"  search                                             ██████████   4,600   4,600",
		"  search         ██████████····································   1,000   1,000",
		"  search         ░░░░░░░░░░····································     8.0   1,000",
		"  non-blocking                        ○       ○       ○       ○       ●       ●",
		"  search                                400      401  search",
		"  every tool is listed                    4,600         1,000      8.0      8.0",
		"Through preheat, every tool is listed 125 times sooner than without it.",
		"A call sent at once returns no sooner than without it.",
		"The session holds 8 MiB of memory through preheat, and 1000 MiB without it.",
		"With --start spare, that call returns 19 times sooner than without preheat.",
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("no line\n%s\nin\n%s", want, strings.Join(lines, "\n"))
		}
	}
}

func TestComparisonClaimsNoMoreThanWasMeasured(t *testing.T) {
	for toolsMS, want := range map[float64]string{1000: "listed no sooner than", 700: "listed 300 ms sooner than"} {
		r := madeUpComparison("search", toolsMS)
		r.Call = ""
		if out := strings.Join(comparisonLines(r), "\n"); !strings.Contains(out, want) || strings.Contains(out, "call") {
			t.Errorf("want %q and no word of a call in\n%s", want, out)
		}
	}
}

func TestComparisonHoldsAnyNameIn80Columns(t *testing.T) {
	for _, line := range comparisonLines(madeUpComparison("\x1b[2Ja\nb"+strings.Repeat("é", 200), 8)) {
		if utf8.RuneCountInString(line) > 80 || strings.Contains(line, "\x1b") {
			t.Errorf("%q", line)
		}
	}
}

func TestGainsPictureDrawsWhatWasMeasured(t *testing.T) {
	r := madeUpComparison("<b>", 8)
	picture := string(GainsPicture(r))
	for _, want := range []string{">1,000 ms<", ">8.0 ms<", ">1,045 ms<", ">1,000 MiB<", "&lt;b&gt;"} {
		if !strings.Contains(picture, want) {
			t.Errorf("no %s in\n%s", want, picture)
		}
	}
	r.Call = ""
	if strings.Contains(string(GainsPicture(r)), "call") {
		t.Error("the picture shows a call that was not made")
	}
}
