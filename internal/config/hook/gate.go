package hook

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	// listWait bounds the wait for catalogues, since a configured shim may never be started.
	listWait = 2 * time.Second
	// appearWait is how long a needed server may take to show any sign of life.
	appearWait = server.MinCeiling

	// Claude Code applies a list some renders after reading it, so it gets a grace between these bounds.
	// On two overloaded cores, 100 ms lost a quarter of first prompts and 200 ms none.
	minGrace = 200 * time.Millisecond
	maxGrace = 600 * time.Millisecond
	// remoteGrace is what Claude Code needs to take remote servers' tools from its own cache.
	remoteGrace = 300 * time.Millisecond

	pollEvery = 10 * time.Millisecond
)

// unknown is the state of a server that preheat cannot see.
const unknown server.State = "unknown"

const notStarted = "Claude Code has not started it"

// A Gate is what one session of the client is waiting for.
type Gate struct {
	Homes  []state.Dir // where the entries keep their state: as a rule, one folder
	Client Client

	Shims    []string // the servers that the session starts through a shim
	Gateways []string // its entries that are `preheat serve`
	Remote   bool     // it has servers that the client reaches by itself

	Need     []string      // the servers that must be ready, not merely listed
	Deadline time.Duration // zero gives each needed server its own
}

// Wait returns the servers that are missing, as soon as there is nothing left to wait for.
// Its limits count from when the hook began.
func (g Gate) Wait(began time.Time) []server.Missing {
	for {
		rows := g.rows(began)
		missing, settled := g.assess(rows, time.Since(began))
		if settled {
			time.Sleep(time.Until(began.Add(g.takenInAfter(rows, began))))
			return missing
		}
		time.Sleep(pollEvery)
	}
}

// takenInAfter returns how long after the hook began the client will have taken in the last list that it was given.
// It shows no sign of that, but how long it took to ask for the list tells how busy it is.
func (g Gate) takenInAfter(rows []journal.Row, began time.Time) time.Duration {
	listedAfter := -minGrace
	for _, row := range rows {
		listedAfter = max(listedAfter, row.ListedAt.Sub(began))
	}
	after := listedAfter + min(max(listedAfter, minGrace), maxGrace)
	if g.Remote && !g.Client.Underway {
		after = max(after, remoteGrace)
	}
	return min(after, cmp.Or(g.Deadline, after))
}

// assess returns what is missing now, and whether the wait is over.
func (g Gate) assess(rows []journal.Row, waited time.Duration) (missing []server.Missing, settled bool) {
	g.Need = g.throughGateways(rows)
	listed := g.allListed(rows)
	missing = g.troubled(rows)
	settled = listed || g.past(listWait, waited)
	for _, name := range g.Need {
		absence, final := g.needed(name, rows, listed, waited)
		settled = settled && final
		if absence != nil {
			missing = append(missing, *absence)
		}
	}
	return missing, settled
}

// throughGateways returns what is needed, with a gateway's servers in place of the gateway.
func (g Gate) throughGateways(rows []journal.Row) []string {
	need := slices.DeleteFunc(slices.Clone(g.Need), func(name string) bool { return slices.Contains(g.Gateways, name) })
	members := slices.DeleteFunc(slices.Clone(rows), func(r journal.Row) bool { return slices.Contains(g.Shims, r.Server) })
	if len(need) == len(g.Need) || len(members) == 0 {
		return g.Need
	}
	for _, member := range members {
		if !slices.Contains(need, member.Server) {
			need = append(need, member.Server)
		}
	}
	return need
}

// past reports whether limit has passed, or the deadline if that comes first.
func (g Gate) past(limit, waited time.Duration) bool {
	return waited >= min(limit, cmp.Or(g.Deadline, limit))
}

// rows returns this client's servers. One whose shim failed and left, as a required one does,
// is there as its failure.
func (g Gate) rows(began time.Time) []journal.Row {
	rows := gather(g.Homes, journal.Rows)
	rows = slices.DeleteFunc(rows, func(r journal.Row) bool { return r.Kept || !g.Client.owns(r.Origin, r.Client) })
	if g.allListed(rows) {
		return rows
	}
	failures := gather(g.Homes, func(h state.Dir) ([]journal.Failure, error) { return journal.Failures(h, began.Add(-time.Minute)) })
	for _, f := range failures {
		lasting := f.State == server.Failed && f.Recovered.IsZero()
		if lasting && g.Client.owns(f.Origin, f.Client) && find(rows, f.Server) == nil {
			rows = append(rows, journal.Row{Server: f.Server, State: server.Failed, Cause: f.Cause, Origin: f.Origin})
		}
	}
	return rows
}

// gather reads from every home. One that cannot be read shows nothing.
func gather[T any](homes []state.Dir, read func(state.Dir) ([]T, error)) []T {
	var all []T
	for _, home := range homes {
		some, _ := read(home)
		all = append(all, some...)
	}
	return all
}

func find(rows []journal.Row, name string) *journal.Row {
	index := slices.IndexFunc(rows, func(r journal.Row) bool { return r.Server == name })
	if index < 0 {
		return nil
	}
	return &rows[index]
}

// byProcess groups rows by the preheat that they belong to. A shim has one, and a gateway has one for each server.
func byProcess(rows []journal.Row) map[int][]journal.Row {
	groups := map[int][]journal.Row{}
	for _, row := range rows {
		groups[row.PreheatPID] = append(groups[row.PreheatPID], row)
	}
	return groups
}

// unstarted returns the expected shims and gateways of which there is no sign.
func (g Gate) unstarted(rows []journal.Row) []string {
	if g.Client.Underway {
		return nil
	}
	shims := slices.Clone(g.Shims)
	var others int
	for _, servers := range byProcess(rows) {
		index := slices.Index(shims, servers[0].Server)
		if index >= 0 && len(servers) == 1 {
			shims = slices.Delete(shims, index, index+1)
		} else {
			others++
		}
	}
	// A gateway's rows do not name its entry, so gateways can only be counted.
	return append(shims, g.Gateways[min(others, len(g.Gateways)):]...)
}

// allListed reports whether every preheat that is expected or seen has given its list, or never will.
func (g Gate) allListed(rows []journal.Row) bool {
	for _, servers := range byProcess(rows) {
		// A gateway gives one list, which a slow server that is not required may be left out of.
		gaveList := slices.ContainsFunc(servers, func(r journal.Row) bool { return r.Listed })
		mayYet := slices.ContainsFunc(servers, func(r journal.Row) bool { return r.State != server.Failed })
		if !gaveList && mayYet {
			return false
		}
	}
	return len(g.unstarted(rows)) == 0
}

// troubled returns the servers, needed ones aside, that are unwell or whose tools the turn will lack.
// One that is starting behind its catalogue is not among them: a call to it simply waits.
func (g Gate) troubled(rows []journal.Row) []server.Missing {
	var missing []server.Missing
	for _, row := range rows {
		absence := absenceOf(row)
		if absence != nil {
			missing = append(missing, *absence)
		}
	}
	for _, name := range g.unstarted(rows) {
		missing = append(missing, server.Missing{Server: name, State: server.Stopped, Cause: notStarted + " yet"})
	}
	return slices.DeleteFunc(missing, func(m server.Missing) bool { return slices.Contains(g.Need, m.Server) })
}

// absenceOf returns why a turn that began now would have to do without a server, if it would.
func absenceOf(row journal.Row) *server.Missing {
	absence := server.Missing{Server: row.Server, State: row.State}
	switch {
	case !row.State.Unwell() && row.Listed && !row.StandIn:
		return nil
	case row.State.Unwell() || row.State == server.Starting:
		absence.Cause = cmp.Or(row.Cause, "its tools are not listed yet")
	default:
		absence.Cause = "Claude Code has not taken in its tools yet"
	}
	return &absence
}

// needed returns why a needed server is missing, if it is, and whether waiting longer is pointless.
func (g Gate) needed(name string, rows []journal.Row, listed bool, waited time.Duration) (_ *server.Missing, final bool) {
	absent := func(state server.State, cause string) *server.Missing {
		return &server.Missing{Server: name, State: state, Cause: cause}
	}
	row := find(rows, name)
	switch {
	case row == nil && (slices.Contains(g.Shims, name) || slices.Contains(g.Gateways, name)):
		return absent(server.Stopped, notStarted), g.past(appearWait, waited)
	case row == nil: // a gateway may yet bring it
		return absent(unknown, "no server of that name is configured"), listed || g.past(appearWait, waited)
	case row.State == server.Stuck && len(g.starts(row)) == 0:
		// Without a record to go by, stuck is only a label: a first start may well be long and silent.
	case row.State.Unwell() || row.State == server.Stopped:
		return absent(row.State, row.Cause), true
	case row.State == server.Ready || startsOnFirstCall(*row):
		// After a cold start the client has yet to ask for the list.
		readyAt := row.Started.Add(time.Duration(row.ReadyMS * float64(time.Millisecond)))
		askedInVain := min(waited, time.Since(readyAt)) >= listWait
		overdue := g.Deadline > 0 && waited >= g.Deadline
		absence := absenceOf(*row)
		return absence, absence == nil || askedInVain || overdue
	}
	deadline := g.Deadline
	if deadline == 0 {
		// The shim itself calls a quiet start stuck, so this bounds only one that is visibly at work.
		slowest := slices.Max(append(g.starts(row), 0))
		deadline = max(server.Ceiling(slowest), server.Defaults().Deadline)
	}
	return absent(row.State, fmt.Sprintf("deadline of %s passed", text.Duration(deadline))), waited >= deadline
}

// startsOnFirstCall reports whether a server is idle by design, so that waiting would not make it ready.
func startsOnFirstCall(row journal.Row) bool {
	return row.State == server.Idle && (row.Start == server.Lazy || row.Start == server.Auto && row.Listed)
}

func (g Gate) starts(row *journal.Row) []time.Duration {
	return gather(g.Homes, func(h state.Dir) ([]time.Duration, error) { return journal.Starts(h, row.Entry), nil })
}
