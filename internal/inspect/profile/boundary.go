package profile

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/usage"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A Summary is the figures of one step, in milliseconds. Attempts that failed are counted, and are no samples.
type Summary struct {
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
}

// A Boundary is the samples of one step, with their summary.
type Boundary struct {
	Summary
	Samples []float64 `json:"samples"` // in the order taken
}

// A Percentile is one column of a summary.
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

func (s *Summary) ranks() []rank {
	return []rank{
		{"p50", "p50", 0.5, 2, &s.P50},
		{"p95", "p95", 0.95, 20, &s.P95},
		{"p99", "p99", 0.99, 100, &s.P99},
		{"p999", "p99.9", 0.999, 1000, &s.P999},
	}
}

// Percentiles returns the percentiles in rising order.
func (s *Summary) Percentiles() (all []Percentile) {
	for _, r := range s.ranks() {
		all = append(all, Percentile{r.label, *r.value, s.N < r.needs})
	}
	return all
}

// Failures returns how many attempts gave no sample.
func (s *Summary) Failures() int { return s.Exits + s.Hangs + s.Errors }

// A ranking is n samples in rising order, however they are kept.
type ranking struct {
	n  int
	at func(rank int) float64
}

func rankingOf(samples []float64) ranking {
	sorted := slices.Sorted(slices.Values(samples))
	return ranking{len(sorted), func(rank int) float64 { return sorted[rank] }}
}

// percentile interpolates linearly between the two nearest ranks.
func (r ranking) percentile(fraction float64) float64 {
	if r.n == 0 {
		return 0
	}
	below, part := math.Modf(fraction * float64(r.n-1))
	low := r.at(int(below))
	high := r.at(min(int(below)+1, r.n-1))
	return roundOff(low + part*(high-low))
}

func median(samples []float64) float64 { return rankingOf(samples).percentile(0.5) }

// roundOff drops the last digits, which are only the noise of floating point.
func roundOff(f float64) float64 { return math.Round(f*1e9) / 1e9 }

// fill works out all figures but the counts of failures.
func (s *Summary) fill(samples ranking) {
	s.N = samples.n
	s.TooFew = []string{}
	for _, r := range s.ranks() {
		*r.value = samples.percentile(r.fraction)
		if s.N < r.needs {
			s.TooFew = append(s.TooFew, r.key)
		}
	}
	s.Max = samples.percentile(1)
	if s.P50 > 0 {
		s.MaxOverP50 = roundOff(s.Max / s.P50)
	}
}

// SummaryOf returns the figures of recorded times.
func SummaryOf(times usage.Times) Summary {
	var s Summary
	s.fill(ranking{times.N(), func(rank int) float64 { return text.Millis(times.At(rank)) }})
	return s
}

// SummaryOfCalls returns the figures of a tool's recorded calls.
func SummaryOfCalls(tool usage.Tool) Summary {
	s := SummaryOf(tool.Took)
	s.Exits = tool.Lost
	s.Hangs = tool.TimedOut
	s.Errors = tool.Errored + tool.Refused
	return s
}

func (b *Boundary) add(took time.Duration) { b.Samples = append(b.Samples, text.Millis(took)) }

// summarize fills in the figures from the samples.
func (b *Boundary) summarize() {
	b.fill(rankingOf(b.Samples))
	if b.Samples == nil {
		b.Samples = []float64{}
	}
}

// Ceiling returns the timeout that the samples support, or zero if there are none.
func (b *Boundary) Ceiling() time.Duration {
	if b == nil || b.N == 0 {
		return 0
	}
	return server.Ceiling(b.worst())
}

func (b *Boundary) worst() time.Duration {
	if b == nil {
		return 0
	}
	return roundUp(b.Max)
}

// roundUp rounds a worst time up to a millisecond, so that the arithmetic can be checked by eye.
func roundUp(ms float64) time.Duration { return Duration(math.Ceil(ms)) }

// Arithmetic shows how a ceiling follows from the worst time.
func Arithmetic(worstMS float64) string {
	worst := roundUp(worstMS)
	sum := fmt.Sprintf("3 × %d ms = %d ms", worst.Milliseconds(), 3*worst.Milliseconds())
	if 3*worst < server.MinCeiling {
		return sum + ", raised to " + text.Duration(server.MinCeiling)
	}
	return sum
}

// Duration turns a report's milliseconds back into a time.
func Duration(ms float64) time.Duration {
	return time.Duration(math.Round(ms * float64(time.Millisecond)))
}
