package cli

import (
	"github.com/preheat-mcp/preheat/internal/config/coverage"
	"github.com/preheat-mcp/preheat/internal/inspect/report"
)

// coverage returns the coverage of the selected clients' servers in the working folder, or of the named files.
// It counts the project's servers even without --project, since it starts nothing. A file that cannot be read has none.
func (a *app) coverage(sel selection) coverage.Summary {
	sel.project = true
	files, _ := sel.filesAndPlugins()
	return coverage.Summarize(files, a.home())
}

func (a *app) printCoverage(sel selection) {
	report.Coverage(a.stdout, a.coverage(sel), columns(a.stdout))
}
