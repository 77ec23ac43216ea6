package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The units of a row.
const (
	millis    = "ms"
	micros    = "µs"
	perSecond = "per s"
	mebibytes = "MiB"
	count     = ""
)

// A row is one figure, measured up to three ways. Direct and Floor are zero where they do not apply.
type row struct {
	Suite   string  `json:"suite"`
	Name    string  `json:"name"`
	Unit    string  `json:"unit"`
	Direct  float64 `json:"direct,omitempty"`
	Floor   float64 `json:"floor,omitempty"`
	Preheat float64 `json:"preheat"`

	OverDirect float64 `json:"over_direct,omitempty"`
	OverFloor  float64 `json:"over_floor,omitempty"`
	Target     *target `json:"target,omitempty"`
}

// A target is a limit that follows from a rule and, often, from this run's own figures.
type target struct {
	Limit float64 `json:"limit"`
	Rule  string  `json:"rule,omitempty"`
	Met   bool    `json:"met"`
}

// compared returns a row of three medians: direct, the floor and preheat.
func compared(name, unit string, m []float64) row {
	return row{Name: name, Unit: unit, Direct: m[0], Floor: m[1], Preheat: m[2]}
}

func (r row) atMost(limit float64, rule string) row {
	r.Target = &target{limit, rule, r.Preheat <= limit}
	return r
}

func (r row) atLeast(limit float64, rule string) row {
	r.Target = &target{limit, rule, r.Preheat >= limit}
	return r
}

func (r row) withRatios() row {
	if r.Direct > 0 {
		r.OverDirect = r.Preheat / r.Direct
	}
	if r.Floor > 0 {
		r.OverFloor = r.Preheat / r.Floor
	}
	return r
}

func printHead(w io.Writer, title string) {
	fmt.Fprintf(w, "\n### %s\n\n| Suite | Figure | Direct | Floor | preheat | Target |\n| --- | --- | --: | --: | --: | --- |\n", title)
}

func (r row) print(w io.Writer) {
	withUnit := func(f float64) string { return strings.TrimSpace(figure(f) + " " + r.Unit) }
	optional := func(f float64) string {
		if f == 0 {
			return ""
		}
		return withUnit(f)
	}
	verdict := ""
	if r.Target != nil {
		verdict = withUnit(r.Target.Limit)
		if r.Target.Rule != "" {
			verdict += " (" + r.Target.Rule + ")"
		}
		if !r.Target.Met {
			verdict = "**missed:** " + verdict
		}
	}
	fmt.Fprintf(w, "| `%s` | %s | %s | %s | %s | %s |\n", r.Suite, r.Name, optional(r.Direct), optional(r.Floor), withUnit(r.Preheat), verdict)
}

// printGap prints the line of a suite that has no figures.
func printGap(w io.Writer, suite, why string) { fmt.Fprintf(w, "| `%s` | %s | | | | |\n", suite, why) }

func printTally(w io.Writer, rows []row) {
	var met, targets int
	for _, r := range rows {
		if r.Target == nil {
			continue
		}
		targets++
		if r.Target.Met {
			met++
		}
	}
	fmt.Fprintf(w, "\n%d of %d targets are met.\n", met, targets)
}

// figure gives three significant digits, and never drops one before the point.
func figure(f float64) string {
	decimals := 0
	if f != math.Trunc(f) {
		decimals = min(max(2-int(math.Floor(math.Log10(f))), 0), 4)
	}
	whole, fraction, hasFraction := strings.Cut(strconv.FormatFloat(f, 'f', decimals, 64), ".")
	for i := len(whole) - 3; i > 0; i -= 3 {
		whole = whole[:i] + "," + whole[i:]
	}
	if hasFraction {
		return whole + "." + fraction
	}
	return whole
}

// ms keeps the nanoseconds, which matter in a call that takes twenty microseconds.
func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func since(t time.Time) float64 { return ms(time.Since(t)) }

func median(samples []float64) float64 {
	slices.Sort(samples)
	return (samples[(len(samples)-1)/2] + samples[len(samples)/2]) / 2
}

// A trial takes one sample. NaN means that it sat this round out.
type trial func() float64

// interleave runs the trials in turns, each round starting with the next one, and returns their medians.
func (l *lab) interleave(rounds int, trials ...trial) []float64 {
	samples := make([][]float64, len(trials))
	for round := range l.rounds(rounds) {
		for turn := range trials {
			check(l.ctx.Err())
			i := (round + turn) % len(trials)
			sample := trials[i]()
			if !math.IsNaN(sample) {
				samples[i] = append(samples[i], sample)
			}
		}
	}
	medians := make([]float64, len(trials))
	for i := range trials {
		medians[i] = median(samples[i])
	}
	return medians
}

// every makes a slow trial run in only one of n rounds.
func every(n int, slow trial) trial {
	round := -1
	return func() float64 {
		round++
		if round%n != 0 {
			return math.NaN()
		}
		return slow()
	}
}
