package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"time"
)

// The units of a row.
const (
	millis    = "ms"
	perSecond = "/s"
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
	Rule  string  `json:"rule"`
	Met   bool    `json:"met"`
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

const rowFormat = "  %-40s %-3s %8s %8s %8s %8s %7s %8s  %s\n"

func printHead(w io.Writer, machine string) {
	fmt.Fprintf(w, "Medians on %s.\nThe floor is an empty Go program for a launch, else a plain relay.\n\n", machine)
	fmt.Fprintf(w, rowFormat, "", "", "direct", "floor", "preheat", "÷direct", "÷floor", "target", "")
}

func (r row) print(w io.Writer) {
	optional := func(f float64) string {
		if f == 0 {
			return "-"
		}
		return figure(f)
	}
	limit, verdict := "-", ""
	if r.Target != nil {
		if limit, verdict = figure(r.Target.Limit), "met    "; !r.Target.Met {
			verdict = "MISSED "
		}
		verdict += r.Target.Rule
	}
	fmt.Fprintf(w, rowFormat, r.Name, r.Unit, optional(r.Direct), optional(r.Floor), figure(r.Preheat),
		optional(r.OverDirect), optional(r.OverFloor), limit, verdict)
}

func printTally(w io.Writer, rows []row) {
	var met, targets int
	for _, r := range rows {
		if r.Target != nil {
			if targets++; r.Target.Met {
				met++
			}
		}
	}
	fmt.Fprintf(w, "\n%d of %d targets met.\n", met, targets)
}

// figure gives three significant digits, and never drops one before the point.
func figure(f float64) string {
	if f == 0 {
		return "0"
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(f))))
	return strconv.FormatFloat(f, 'f', min(max(decimals, 0), 4), 64)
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
			if sample := trials[i](); !math.IsNaN(sample) {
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
		if round++; round%n != 0 {
			return math.NaN()
		}
		return slow()
	}
}
