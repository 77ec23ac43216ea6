package report

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A distribution is one row of a chart of times.
type distribution struct {
	profile.Summary
	name    string
	counts  map[float64]int // how often each time occurred, in milliseconds
	ceiling time.Duration   // zero if the row has none
}

func measuredSteps(s *profile.Server) []profile.Step {
	return slices.DeleteFunc(s.Steps(), func(step profile.Step) bool { return step.N == 0 })
}

func measuredDistributions(s *profile.Server) (rows []distribution) {
	for _, step := range measuredSteps(s) {
		row := distribution{Summary: step.Summary, name: step.Name, counts: map[float64]int{}, ceiling: step.Ceiling()}
		for _, ms := range step.Samples {
			row.counts[ms]++
		}
		rows = append(rows, row)
	}
	return rows
}

// A logScale is an axis over whole powers of ten of milliseconds, since a call and its ceiling may lie five apart.
type logScale struct{ low, high float64 }

const shortestMS = 0.001

// logScaleFor fits the rows of all servers, so that their charts can be compared.
func logScaleFor(rows []distribution) logScale {
	s := logScale{low: 1, high: 4}
	for _, row := range rows {
		for ms := range row.counts {
			s.low = min(s.low, math.Floor(math.Log10(max(ms, shortestMS))))
		}
		s.high = max(s.high, math.Ceil(math.Log10(max(row.Max, text.Millis(row.ceiling)))))
	}
	return s
}

func (s logScale) x(ms float64) float64 {
	return plotLeft + (math.Log10(max(ms, shortestMS))-s.low)/(s.high-s.low)*(plotRight-plotLeft)
}

const (
	rowHeight = 44.0
	barHeight = 28.0
	binWidth  = 4.0
)

func samplesHeight(rows []distribution) float64 { return float64(len(rows))*rowHeight + 26 }

// drawSamples shows each row's times as a histogram, with its median and its ceiling.
func drawSamples(m *markup, scale logScale, rows []distribution) {
	bottom := float64(len(rows)) * rowHeight
	for power := scale.low; power <= scale.high; power++ {
		label := strconv.FormatFloat(math.Pow(10, power), 'f', -1, 64) + " ms"
		if power >= 3 {
			label = strconv.FormatFloat(math.Pow(10, power-3), 'f', -1, 64) + " s"
		}
		m.add(`<path class="grid" d="M%[1]s 8V%[2]s"/><text class="middle" x="%[1]s" y="%[3]s">%[4]s</text>`, scale.x(math.Pow(10, power)), bottom+6, bottom+20, label)
	}
	for i, row := range rows {
		drawDistribution(m, scale, row, float64(i+1)*rowHeight)
	}
}

func drawDistribution(m *markup, scale logScale, row distribution, floor float64) {
	m.add(`<text class="label" x="0" y="%s">%s<title>%s</title></text>`, floor-6, fit(row.name, 17), row.name)
	m.add(`<path class="grid" d="M%s %sH%s"/>`, plotLeft, floor, plotRight)
	bins := make([]int, (plotRight-plotLeft)/binWidth+1)
	for ms, count := range row.counts {
		bins[int((scale.x(ms)-plotLeft)/binWidth)] += count
	}
	fullest := float64(slices.Max(bins))
	for bin, count := range bins {
		if count > 0 {
			// The square root keeps a lone outlier in sight, and that is what sets a ceiling.
			height := max(barHeight*math.Sqrt(float64(count)/fullest), 3)
			m.add(`<rect class="sample" x="%s" y="%s" width="%s" height="%s"/>`, plotLeft+float64(bin)*binWidth, floor-height, binWidth-0.6, height)
		}
	}
	m.add(`<path class="median" d="M%s %sv7"><title>p50: %s ms</title></path>`, scale.x(row.P50), floor, precise(row.P50))
	if row.ceiling == 0 {
		return
	}
	ceiling := scale.x(text.Millis(row.ceiling))
	m.add(`<path class="margin" d="M%s %sH%s"/>`, scale.x(row.Max)+2*binWidth, floor-10, ceiling)
	m.add(`<path class="ceiling" d="M%s %sv-%s"/><text class="bad" x="%s" y="%s">ceiling %s</text>`,
		ceiling, floor, barHeight, ceiling+6, floor-6, text.Duration(row.ceiling))
}
