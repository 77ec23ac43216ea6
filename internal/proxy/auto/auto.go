// Package auto is `--start auto`: it decides whether a server starts with its session, or on its first call.
//
// A server is deferred only if recent sessions did not use it and nobody could tell that it is not
// running. Start with [New]. This file makes the choice, and observe.go watches a running server
// for signs that it acts by itself.
package auto

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
)

const (
	// maxCatalogueAge is how long a deferred server may go without confirming its catalogue.
	maxCatalogueAge = 24 * time.Hour
	// maxBoot is the longest boot that a first call is made to wait for.
	maxBoot = 2 * time.Second
	// recentStarts is how many of the latest starts tell how long a boot takes.
	recentStarts = 5
)

// A reason says why a server starts as it does. `status` shows it after the names of the servers that share it.
type reason string

const (
	unused       reason = "unused in this project's last three sessions, so the start waits for a call"
	mayBeUsed    reason = "a start is put off only after three sessions in this project without a call"
	required     reason = "a required server's start is never put off"
	remote       reason = "preheat cannot tell what a remote server does between calls"
	contained    reason = "preheat cannot look into a container or another machine"
	opaque       reason = "this system does not let preheat look into the processes"
	unobserved   reason = "preheat has not yet seen whether work goes on between calls"
	failedLast   reason = "the last start failed"
	slow         reason = "a first call would have to wait too long for the start"
	notExact     reason = "the catalogue has not been confirmed for this folder, client and settings"
	unconfirmed  reason = "the catalogue was last confirmed more than a day ago"
	hasChannel   reason = "messages can arrive over a channel without a call"
	sendsUnasked reason = "messages have arrived without a call"
	listens      reason = "a process listens on a port or a socket"
	keepsWorking reason = "work goes on between calls"
)

// A Chooser makes the choice for one server in one session. A nil Chooser defers nothing and watches nothing.
type Chooser struct {
	server  server.Spec
	journal *journal.Journal
	record  record

	obstacle reason // what [Chooser.Load] found against deferring, if anything
	observer observer
}

// New returns the chooser for a server, or nil if its start mode is not auto.
func New(s server.Spec, home state.Dir, j *journal.Journal) *Chooser {
	if s.Start != server.Auto {
		return nil
	}
	j.SetProject(catalog.ProjectOf(s.Dir))
	return &Chooser{server: s, journal: j, record: recordOf(home, s)}
}

// Load does the disk work. It must have returned before [Chooser.Defers] is called.
func (c *Chooser) Load() {
	if c != nil {
		c.obstacle = c.findObstacle()
	}
}

func (c *Chooser) findObstacle() reason {
	switch {
	case c.server.Required:
		return required
	case c.server.URL != "":
		return remote
	case slices.ContainsFunc(wordsOf(c.server.Command), runsElsewhere):
		return contained
	case !c.journal.UnusedLately():
		return mayBeUsed
	case c.journal.LastStartFailed():
		return failedLast
	case !bootsQuickly(c.journal.Starts()):
		return slow
	}
	return c.record.read().obstacle(time.Now())
}

// Defers reports whether the server is to start on its first call, given the catalogue that its
// client is served from. It shows the choice in the status, and does no disk work.
func (c *Chooser) Defers(served catalog.Catalogue) bool {
	if c == nil {
		return false
	}
	why := c.obstacle
	if why == "" {
		why = judge(served, time.Now())
	}
	if why != unused {
		c.journal.SetChoice(server.Fresh, string(why))
		return false
	}
	c.journal.SetChoice(server.Lazy, string(why))
	return true
}

// judge returns [unused] if a catalogue can stand for its server.
func judge(served catalog.Catalogue, now time.Time) reason {
	switch {
	case !served.Complete() || served.Borrowed:
		return notExact
	case now.Sub(served.Confirmed).Abs() > maxCatalogueAge:
		return unconfirmed
	}
	for _, group := range []string{"experimental", "extensions"} {
		for name := range served.Handshake.Get("capabilities", group).Members() {
			if strings.Contains(name.Text(), "channel") {
				return hasChannel
			}
		}
	}
	return unused
}

// bootsQuickly goes by the median, since one start may have had to install the server.
func bootsQuickly(starts []time.Duration) bool {
	recent := slices.Sorted(slices.Values(starts[max(len(starts)-recentStarts, 0):]))
	return len(recent) > 0 && recent[len(recent)/2] < maxBoot
}

// wordsOf returns the words of a command, also those inside a script for `sh -c`.
func wordsOf(command []string) []string {
	return strings.FieldsFunc(strings.Join(command, " "), func(r rune) bool { return strings.ContainsRune(" \t\n;&|()'\"", r) })
}

// runsElsewhere reports whether a program is only the client of a server that runs out of sight.
func runsElsewhere(program string) bool {
	name := strings.ToLower(path.Base(strings.ReplaceAll(program, `\`, "/")))
	switch strings.TrimSuffix(name, ".exe") {
	case "docker", "docker-compose", "podman", "podman-compose", "nerdctl", "finch", "container", "kubectl", "oc",
		"lima", "limactl", "orb", "lxc", "incus", "ssh", "wsl", "socat", "nc":
		return true
	}
	return false
}
