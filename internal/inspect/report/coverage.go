package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/coverage"
	"github.com/preheat-mcp/preheat/internal/text"
)

// mostNamed bounds the servers that are named for one reason. The JSON has them all.
const mostNamed = 12

// Coverage prints how many servers are covered, and why each other one is not. It prints nothing if there
// are no servers. Lines are wrapped at width, unless that is zero.
func Coverage(w io.Writer, summary coverage.Summary, width int) {
	if summary.Total == 0 {
		return
	}
	fmt.Fprintln(w)
	hang(w, width, "", 0, fmt.Sprintf("Covered: %d of %s%s.", summary.Covered, text.Count(summary.Total, "server"), ways(summary)))
	uncovered := slices.DeleteFunc(slices.Clone(summary.Servers), func(s coverage.Server) bool { return s.Way != coverage.NotCovered })
	for _, group := range groupBy(uncovered, func(s coverage.Server) [3]string { return [3]string{s.Client, s.Reason, s.Fix} }) {
		first := group[0]
		line := fmt.Sprintf("%s (%s): %s", namesOf(group), first.ClientName, first.Reason)
		if len(group) > 1 { // a reason speaks of one server
			line = "each of " + line
		}
		if first.Fix != "" {
			line += "; run " + first.Fix
		}
		printWrapped(w, cmp.Or(width, math.MaxInt), "  ", line)
	}
}

// ways says how many of the covered servers their client takes care of by itself.
func ways(summary coverage.Summary) string {
	count := map[coverage.Way]int{}
	for _, s := range summary.Servers {
		count[s.Way]++
	}
	var parts []string
	if n := count[coverage.ByClientWait]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d that the client waits for", n))
	}
	if n := count[coverage.ByClientCache]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d that the client caches", n))
	}
	if parts == nil {
		return ""
	}
	return ", with " + strings.Join(parts, " and ")
}

func namesOf(servers []coverage.Server) string {
	var names []string
	for _, s := range servers[:min(len(servers), mostNamed)] {
		names = append(names, s.Name)
	}
	if more := len(servers) - mostNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}
