package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/preheat-mcp/preheat/internal/text"
)

// warnf tells the user something on stderr.
func (a *app) warnf(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = text.Line(line)
	}
	fmt.Fprintln(a.stderr, "preheat:", strings.Join(lines, "\n"))
}

// printJSON writes a command's --json output.
func printJSON[T any](w io.Writer, report T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
}

// A row is the outcome for one server.
type row struct{ verdict, server, detail string }

func printRows(w io.Writer, rows []row) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, r := range rows {
		fmt.Fprintf(table, "  %s\t%s\t%s\n", r.verdict, text.Line(r.server), text.Line(r.detail))
	}
	_ = table.Flush() // as with any line printed, there is nobody to tell
}

// columns returns the width of the terminal that w is, or 0 if it is none.
func columns(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// progress returns a function that shows one changing line on stderr, if that is a terminal.
// An empty line clears it. It is safe for concurrent use.
func (a *app) progress() func(line string) {
	width := columns(a.stderr)
	if width == 0 {
		return func(string) {}
	}
	var mu sync.Mutex
	return func(line string) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprint(a.stderr, "\r\x1b[K", text.Clip(text.Line(line), max(width-2, 1)))
	}
}

// interruptible returns a context that ends when the user or a supervisor asks preheat to stop.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	stops := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		stops = append(stops, syscall.SIGHUP)
	}
	return signal.NotifyContext(ctx, stops...)
}
