package report

import (
	"math"
	"slices"
	"strconv"

	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A logScale is an axis over whole powers of ten of milliseconds, since a call and its ceiling may lie five apart.
type logScale struct{ low, high float64 }

const shortestMS = 0.001

// logScaleFor fits all servers, so that their charts can be compared.
func logScaleFor(servers []*profile.Server) logScale {
	s := logScale{low: 1, high: 4}
	for _, server := range servers {
		for _, step := range measuredSteps(server) {
			s.low = min(s.low, math.Floor(math.Log10(max(slices.Min(step.Samples), shortestMS))))
			s.high = max(s.high, math.Ceil(math.Log10(text.Millis(step.Ceiling()))))
		}
	}
	return s
}

func (s logScale) x(ms float64) float64 {
	return plotLeft + (math.Log10(max(ms, shortestMS))-s.low)/(s.high-s.low)*(plotRight-plotLeft)
}

func measuredSteps(s *profile.Server) []profile.Step {
	return slices.DeleteFunc(s.Steps(), func(step profile.Step) bool { return step.N == 0 })
}

const rowHeight, barHeight, binWidth = 44.0, 28.0, 4.0

func samplesHeight(steps []profile.Step) float64 { return float64(len(steps))*rowHeight + 26 }

// drawSamples shows each boundary's samples as a histogram, with its median and its ceiling.
func drawSamples(m *markup, scale logScale, steps []profile.Step) {
	bottom := float64(len(steps)) * rowHeight
	for power := scale.low; power <= scale.high; power++ {
		label := strconv.FormatFloat(math.Pow(10, power), 'f', -1, 64) + " ms"
		if power >= 3 {
			label = strconv.FormatFloat(math.Pow(10, power-3), 'f', -1, 64) + " s"
		}
		m.add(`<path class="grid" d="M%[1]s 8V%[2]s"/><text class="middle" x="%[1]s" y="%[3]s">%[4]s</text>`, scale.x(math.Pow(10, power)), bottom+6, bottom+20, label)
	}
	for i, step := range steps {
		floor := float64(i+1) * rowHeight
		m.add(`<text class="name" x="0" y="%s">%s</text><path class="grid" d="M%s %sH%s"/>`, floor-6, step.Name, plotLeft, floor, plotRight)
		bins := make([]int, (plotRight-plotLeft)/binWidth+1)
		for _, ms := range step.Samples {
			bins[int((scale.x(ms)-plotLeft)/binWidth)]++
		}
		fullest := float64(slices.Max(bins))
		for bin, count := range bins {
			if count > 0 { // the root keeps a lone outlier, which sets the ceiling, in sight
				height := max(barHeight*math.Sqrt(float64(count)/fullest), 3)
				m.add(`<rect class="sample" x="%s" y="%s" width="%s" height="%s"/>`, plotLeft+float64(bin)*binWidth, floor-height, binWidth-0.6, height)
			}
		}
		worst, ceiling := scale.x(step.Max), scale.x(text.Millis(step.Ceiling()))
		m.add(`<path class="median" d="M%s %sv7"><title>p50: %s ms</title></path>`, scale.x(step.P50), floor, precise(step.P50))
		m.add(`<path class="margin" d="M%s %sH%s"/>`, worst+2*binWidth, floor-10, ceiling)
		m.add(`<path class="ceiling" d="M%s %sv-%s"/><text class="bad" x="%s" y="%s">ceiling %s</text>`,
			ceiling, floor, barHeight, ceiling+6, floor-6, text.Duration(step.Ceiling()))
	}
}
