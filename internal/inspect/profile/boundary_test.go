package profile

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

func boundaryOf(samples ...float64) *Boundary {
	b := &Boundary{Samples: samples}
	b.summarize()
	return b
}

func TestPercentilesEqualThoseOfD3(t *testing.T) {
	const script = `
		const { quantile } = await import(url.pathToFileURL(process.argv[1]));
		const sets = JSON.parse(fs.readFileSync(0));
		console.log(JSON.stringify(sets.map((set) => [0.5, 0.95, 0.99, 0.999, 1].map((p) => quantile(set, p)))));`
	random := rand.New(rand.NewPCG(1, 2))
	var sets [][]float64
	for _, size := range []int{1, 2, 3, 4, 5, 19, 20, 21, 100, 101, 999, 1000, 1001, 5000} {
		var b Boundary
		for range size { // a long tail, with ties
			b.add(time.Duration(math.Exp(random.NormFloat64()*3) * float64(100*time.Microsecond)))
		}
		sets = append(sets, b.Samples)
	}
	input, _ := json.Marshal(sets)
	node := exec.Command(testkit.Program(t, "node"), "--input-type=module", "-e",
		`import fs from "node:fs"; import url from "node:url";`+script, filepath.Join(testkit.NodeModule(t, "d3-array"), "src", "index.js"))
	node.Stdin = bytes.NewReader(input)
	outcome := testkit.RunCommand(t, node)
	var want [][]float64
	if err := json.Unmarshal([]byte(outcome.Stdout), &want); err != nil || len(want) != len(sets) {
		t.Fatalf("%v\n%s", err, outcome.Stderr)
	}
	for i, samples := range sets {
		b := boundaryOf(samples...)
		got := []float64{b.P50, b.P95, b.P99, b.P999, b.Max}
		if !slices.EqualFunc(got, want[i], func(a, b float64) bool { return math.Abs(a-b) < 1e-8 }) {
			t.Errorf("of %d samples: got %v, want %v", len(samples), got, want[i])
		}
	}
}

func TestPercentilesWithTooFewSamplesAreMarked(t *testing.T) {
	for size, want := range map[int]int{0: 4, 1: 4, 2: 3, 19: 3, 20: 2, 99: 2, 100: 1, 999: 1, 1000: 0} {
		if got := boundaryOf(make([]float64, size)...).TooFew; len(got) != want {
			t.Errorf("%d samples: marked %v, want %d", size, got, want)
		}
	}
}

func TestTheCeilingFollowsTheWorstSample(t *testing.T) {
	b := boundaryOf(append(slices.Repeat([]float64{10}, 999), 2000.2)...)
	testkit.Equal(t, "ceiling", b.Ceiling(), 6003*time.Millisecond)
	testkit.Equal(t, "arithmetic", Arithmetic(b.Max), "3 × 2001 ms = 6003 ms")
	testkit.Equal(t, "max/p50", b.MaxOverP50, 200.02)
	testkit.Equal(t, "the floor", Arithmetic(40), "3 × 40 ms = 120 ms, raised to 5 s")
	testkit.Equal(t, "without samples", boundaryOf().Ceiling(), 0)
}
