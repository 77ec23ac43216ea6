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
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/preheat-mcp/preheat/internal/text"
)

// warnf tells the user something on stderr.
func (a *app) warnf(format string, args ...any) {
	printSentences(a.stderr, "preheat: "+fmt.Sprintf(format, args...))
}

// say tells the user something on stdout.
func (a *app) say(format string, args ...any) {
	printSentences(a.stdout, fmt.Sprintf(format, args...))
}

// printSentences wraps its lines in a terminal. A pipe or a log gets each one whole, so that it can be searched.
func printSentences(w io.Writer, sentences string) {
	width := columns(w)
	var lines []string
	for line := range strings.SplitSeq(sentences, "\n") {
		lines = append(lines, text.Wrap(text.Line(line), width)...)
	}
	fmt.Fprintln(w, strings.Join(lines, "\n"))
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

// printRows lines the rows up. In a terminal, a long detail is wrapped within its column.
func printRows(w io.Writer, rows []row) {
	var verdicts, names int
	for _, r := range rows {
		verdicts = max(verdicts, len(r.verdict))
		names = max(names, utf8.RuneCountInString(text.Line(r.server)))
	}
	width := columns(w)
	for _, r := range rows {
		lead := fmt.Sprintf("  %-*s  %-*s  ", verdicts, r.verdict, names, text.Line(r.server))
		indent := utf8.RuneCountInString(lead)
		for _, line := range text.Wrap(text.Line(r.detail), width-indent) {
			fmt.Fprintln(w, lead+line)
			lead = strings.Repeat(" ", indent)
		}
	}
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
