// Package hook is Claude Code's SessionStart hook. It holds the first turn until that client's
// shims have served their catalogues, and says which servers are missing.
//
// Start with [Gate.Wait]. It only watches the journal: it starts no server and changes nothing.
package hook

import (
	"cmp"
	"fmt"
	"math"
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
	// On two overloaded cores, 100 ms after the list lost a quarter of first prompts and 200 ms none.
	minGrace, maxGrace = 200 * time.Millisecond, 600 * time.Millisecond
	// A list given after lastCall cannot have its grace.
	lastCall = listWait - maxGrace

	pollEvery = 10 * time.Millisecond
)

// A Gate is what one session of the client is waiting for.
type Gate struct {
	Homes  []state.Dir // where the entries keep their state: as a rule, one folder
	Client Client

	Shims    []string // the servers that the client is configured to start through `preheat run`
	Gateways []string // its entries that are `preheat serve`

	Need     []string      // the servers that must be ready, not merely listed
	Deadline time.Duration // zero gives each needed server its own
}

// Wait returns the servers that are missing, as soon as there is nothing left to wait for.
// Its limits count from when the hook began.
func (g Gate) Wait(began time.Time) []server.Missing {
	for {
		rows := g.rows(began)
		g.discountLateLists(rows, began)
		if missing, settled := g.assess(rows, time.Since(began)); settled {
			time.Sleep(time.Until(g.takenIn(rows, began)))
			return missing
		}
		time.Sleep(pollEvery)
	}
}

// discountLateLists takes back the lists that came too late to be sure of, so that they are reported.
// A wait for needed servers does not end at listWait, and leaves time for any list.
func (g Gate) discountLateLists(rows []journal.Row, began time.Time) {
	for i, row := range rows {
		if len(g.Need) == 0 && row.ListedAt.Sub(began) > lastCall {
			rows[i].Listed = false
		}
	}
}

// takenIn returns when the client will have taken in the last list that it was given. Claude Code
// applies a list some renders after reading it, and shows no sign of that. How long it took to ask
// for the list tells how busy it is.
func (g Gate) takenIn(rows []journal.Row, began time.Time) time.Time {
	var last time.Time
	for _, row := range rows {
		if row.ListedAt.After(last) {
			last = row.ListedAt
		}
	}
	limit := min(listWait, cmp.Or(g.Deadline, listWait))
	if len(g.Need) > 0 {
		limit = cmp.Or(g.Deadline, time.Since(began)+maxGrace)
	}
	listedAfter := max(last.Sub(began), -minGrace)
	return began.Add(min(listedAfter+min(max(listedAfter, minGrace), maxGrace), limit))
}

// assess returns what is missing now, and whether the wait is over.
func (g Gate) assess(rows []journal.Row, waited time.Duration) (missing []server.Missing, settled bool) {
	g.Need = g.throughGateways(rows)
	listed := g.allListed(rows)
	missing, settled = g.troubled(rows), listed || g.past(listWait, waited)
	for _, name := range g.Need {
		absence, final := g.needed(name, rows, listed, waited)
		if settled = settled && final; absence != nil {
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
	return waited >= limit || g.Deadline > 0 && waited >= g.Deadline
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
		if f.State == server.Failed && f.Recovered.IsZero() && g.Client.owns(f.Origin, f.Client) && find(rows, f.Server) == nil {
			rows = append(rows, journal.Row{Server: f.Server, State: server.Failed, Cause: f.Cause, Origin: f.Origin})
		}
	}
	return rows
}

// gather reads from every home. One that cannot be read shows nothing, and the wait runs out.
func gather[T any](homes []state.Dir, read func(state.Dir) ([]T, error)) (all []T) {
	for _, h := range homes {
		some, _ := read(h)
		all = append(all, some...)
	}
	return all
}

func find(rows []journal.Row, name string) *journal.Row {
	if i := slices.IndexFunc(rows, func(r journal.Row) bool { return r.Server == name }); i >= 0 {
		return &rows[i]
	}
	return nil
}

// allListed reports whether every preheat that is expected or seen has given its list, or never will.
func (g Gate) allListed(rows []journal.Row) bool {
	byProcess := map[int][]journal.Row{}
	for _, row := range rows {
		byProcess[row.PreheatPID] = append(byProcess[row.PreheatPID], row)
	}
	shims, gateways := slices.Clone(g.Shims), len(g.Gateways)
	for _, servers := range byProcess {
		// A gateway gives one list, which a slow server that is not required may be left out of.
		gaveList := slices.ContainsFunc(servers, func(r journal.Row) bool { return r.Listed })
		hasHope := slices.ContainsFunc(servers, func(r journal.Row) bool { return r.State != server.Failed })
		if !gaveList && hasHope {
			return false
		}
		if i := slices.Index(shims, servers[0].Server); i >= 0 && len(servers) == 1 {
			shims = slices.Delete(shims, i, i+1)
		} else {
			gateways--
		}
	}
	return g.Client.Underway || len(shims) == 0 && gateways <= 0
}

// troubled returns the servers, needed ones aside, that are unwell or whose tools the turn will lack.
// One that is starting behind its catalogue is not among them: a call to it simply waits.
func (g Gate) troubled(rows []journal.Row) []server.Missing {
	var missing []server.Missing
	for _, row := range rows {
		if absence := absenceOf(row); absence != nil && !slices.Contains(g.Need, row.Server) {
			missing = append(missing, *absence)
		}
	}
	return missing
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
		return absent(server.Stopped, "Claude Code has not started it"), g.past(appearWait, waited)
	case row == nil: // a gateway may yet bring it
		return absent(unknown, "no server of that name is configured"), listed || g.past(appearWait, waited)
	case row.State == server.Stuck && len(g.starts(row)) == 0:
		// Without a record to go by, stuck is only a label: a first start may well be long and silent.
	case row.State.Unwell() || row.State == server.Stopped:
		return absent(row.State, row.Cause), true
	case row.State == server.Ready || row.State == server.Idle && row.Start == server.Lazy:
		// After a cold start the client has yet to ask for the list.
		readyAt := row.Started.Add(time.Duration(row.ReadyMS * float64(time.Millisecond)))
		absence := absenceOf(*row)
		return absence, absence == nil || min(waited, time.Since(readyAt)) >= listWait || g.past(math.MaxInt64, waited)
	}
	deadline := g.Deadline
	if deadline == 0 {
		// The shim itself calls a quiet start stuck, so this bounds only one that is visibly at work.
		slowest := slices.Max(append(g.starts(row), 0))
		deadline = max(server.Ceiling(slowest), server.Defaults().Deadline)
	}
	return absent(row.State, fmt.Sprintf("deadline of %s passed", text.Duration(deadline))), waited >= deadline
}

func (g Gate) starts(row *journal.Row) []time.Duration {
	return gather(g.Homes, func(h state.Dir) ([]time.Duration, error) { return journal.Starts(h, row.Entry), nil })
}
