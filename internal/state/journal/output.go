package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	// burst is how many bytes of log are written at once, before the queue has to drop any.
	burst         = 256 << 10
	maxWarnings   = 4
	tailWidth     = 240
	tailSeparator = " | "
)

// output takes what a server prints and what preheat has to say, for the log, for stderr and for the cause of a failure.
type output struct {
	*common
	stderr *relay

	mu       sync.Mutex
	pending  queue
	tail     server.Tail
	warnings []string
}

// Stderr records a line of the server's stderr, and passes it on.
func (o *output) Stderr(line []byte) {
	line = clip(line, o.secrets)
	o.log(fromStderr, line)
	o.stderr.pass(line)
}

// Noise records a line of the server's stdout that is not a message.
func (o *output) Noise(line []byte) { o.log(fromStdout, clip(line, o.secrets)) }

// Eventf records something that preheat saw or did.
func (o *output) Eventf(format string, args ...any) {
	o.log(fromPreheat, clip(fmt.Appendf(nil, format, args...), o.secrets))
}

// log does little more than copy the line, since a server that floods its stderr waits for it.
func (o *output) log(source string, line []byte) {
	if !o.isOpen() {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	before := o.pending.size
	o.pending.push(time.Now().UnixMilli(), source, line)
	if before == 0 {
		o.flusher.schedule(soon)
	} else if before < burst && o.pending.size >= burst {
		o.flusher.schedule(0)
	}
	if source != fromPreheat {
		o.tail.Add(line)
	}
}

// warnedHomes holds the state folders whose trouble has been reported, since one full disk fails many writes.
var warnedHomes sync.Map

// Warn reports that a part of preheat failed, in one line on stderr and in the log.
// It says each thing once, and counts all trouble with files as one thing.
func (o *output) Warn(err error) {
	_, isPathError := errors.AsType[*fs.PathError](err)
	if isPathError || errors.Is(err, state.ErrNone) {
		_, warned := warnedHomes.LoadOrStore(o.home, true)
		if warned {
			return
		}
	}
	message := o.secrets.Line(err.Error())
	o.mu.Lock()
	isNew := len(o.warnings) < maxWarnings && !slices.Contains(o.warnings, message)
	if isNew {
		o.warnings = append(o.warnings, message)
	}
	o.mu.Unlock()
	if isNew {
		o.stderr.pass([]byte("preheat: " + message))
		o.Eventf("warning: %s", message)
	}
}

// Tail returns the last lines of both streams, masked, as one line.
func (o *output) Tail() string {
	o.mu.Lock()
	lines := o.tail.Lines()
	o.mu.Unlock()
	for i, line := range lines {
		lines[i] = text.Clip(strings.TrimSpace(o.secrets.Line(line)), tailWidth)
	}
	return strings.Join(lines, tailSeparator)
}

// SetTail takes over another journal's [Journal.Tail], for a server whose output went there.
func (o *output) SetTail(lines string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.tail = server.Tail{}
	for line := range strings.SplitSeq(lines, tailSeparator) {
		o.tail.Add([]byte(line))
	}
}

// ResetTail forgets the last lines, as a new process of the server starts.
func (o *output) ResetTail() { o.SetTail("") }

func (o *output) write() error {
	o.mu.Lock()
	runs := o.pending.take()
	o.mu.Unlock()
	return o.appendLog(runs)
}
