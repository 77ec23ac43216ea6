package profile

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A Boundary is the times of one step, in milliseconds. Attempts that failed are counted, and are no samples.
type Boundary struct {
	N          int      `json:"n"`
	P50        float64  `json:"p50"`
	P95        float64  `json:"p95"`
	P99        float64  `json:"p99"`
	P999       float64  `json:"p999"`
	Max        float64  `json:"max"`
	MaxOverP50 float64  `json:"max_over_p50"`
	TooFew     []string `json:"too_few"` // the percentiles that have no whole sample beyond them

	Exits  int `json:"exits"`  // the server ended instead of answering
	Hangs  int `json:"hangs"`  // no answer came in time
	Errors int `json:"errors"` // any other failure, such as a refusal or a tool's error

	Samples []float64 `json:"samples"` // in the order taken
}

// A Percentile is one column of a boundary.
type Percentile struct {
	Label  string // "p99.9"
	MS     float64
	TooFew bool
}

// A rank is a percentile to report, with the number of samples at which one of them lies beyond it.
type rank struct {
	key, label string
	fraction   float64
	needs      int
	value      *float64
}

func (b *Boundary) ranks() []rank {
	return []rank{
		{"p50", "p50", 0.5, 2, &b.P50},
		{"p95", "p95", 0.95, 20, &b.P95},
		{"p99", "p99", 0.99, 100, &b.P99},
		{"p999", "p99.9", 0.999, 1000, &b.P999},
	}
}

// Percentiles returns the percentiles in rising order.
func (b *Boundary) Percentiles() (all []Percentile) {
	for _, r := range b.ranks() {
		all = append(all, Percentile{r.label, *r.value, b.N < r.needs})
	}
	return all
}

func (b *Boundary) add(took time.Duration) { b.Samples = append(b.Samples, text.Millis(took)) }

// summarize fills in the figures from the samples.
func (b *Boundary) summarize() {
	sorted := slices.Sorted(slices.Values(b.Samples))
	b.N, b.TooFew = len(sorted), []string{}
	for _, r := range b.ranks() {
		if *r.value = percentile(sorted, r.fraction); b.N < r.needs {
			b.TooFew = append(b.TooFew, r.key)
		}
	}
	if b.Max = percentile(sorted, 1); b.P50 > 0 {
		b.MaxOverP50 = tidy(b.Max / b.P50)
	}
	if b.Samples == nil {
		b.Samples = []float64{}
	}
}

// Failures returns how many attempts gave no sample.
func (b *Boundary) Failures() int { return b.Exits + b.Hangs + b.Errors }

// Ceiling returns the timeout that the samples support, or zero if there are none.
func (b *Boundary) Ceiling() time.Duration {
	if b == nil || b.N == 0 {
		return 0
	}
	return server.Ceiling(b.worst())
}

// worst is rounded up to a millisecond, so that the arithmetic can be checked by eye.
func (b *Boundary) worst() time.Duration { return Duration(math.Ceil(b.Max)) }

// Arithmetic shows how the ceiling follows from the samples.
func (b *Boundary) Arithmetic() string {
	sum := fmt.Sprintf("3 × %d ms = %d ms", b.worst().Milliseconds(), 3*b.worst().Milliseconds())
	if 3*b.worst() < server.MinCeiling {
		return sum + ", raised to " + text.Duration(server.MinCeiling)
	}
	return sum
}

// Duration turns a report's milliseconds back into a time.
func Duration(ms float64) time.Duration {
	return time.Duration(math.Round(ms * float64(time.Millisecond)))
}

// percentile interpolates linearly between the two nearest ranks.
func percentile(sorted []float64, fraction float64) float64 {
	if len(sorted) == 0 {
		return 0
	}
	below, part := math.Modf(fraction * float64(len(sorted)-1))
	low, high := sorted[int(below)], sorted[min(int(below)+1, len(sorted)-1)]
	return tidy(low + part*(high-low))
}

func median(samples []float64) float64 { return percentile(slices.Sorted(slices.Values(samples)), 0.5) }

// tidy drops the last digits, which are only the noise of floating point.
func tidy(f float64) float64 { return math.Round(f*1e9) / 1e9 }
