package install

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
)

// Timeouts are the limits that one entry is to get. A zero one stays as it is, and is never lowered
// by way of a key that the client uses for both.
type Timeouts struct {
	Entry       config.Entry
	Start, Call time.Duration
}

// SetTimeouts plans to write each limit in the client's own key and unit. Where the client has no confirmed key
// it uses the flags of a wrapped entry, and notes what else the user could set.
func (s Setup) SetTimeouts(wanted []Timeouts) []*Rewrite {
	var rewrites []*Rewrite
	for _, first := range wanted {
		file := first.Entry.File
		if slices.ContainsFunc(rewrites, func(r *Rewrite) bool { return r.Path == file.Path }) {
			continue
		}
		rewrites = append(rewrites, s.planTimeouts(file, wanted))
	}
	return rewrites
}

func (s Setup) planTimeouts(file *config.File, wanted []Timeouts) *Rewrite {
	r := &Rewrite{Path: file.Path, Title: file.Client.Name}
	if file.Guessed {
		r.refuse(errors.New("clients whose files look alike count timeouts in different units; name this one with --client"))
		return r
	}
	return s.planFile(file, func(d *draft) {
		for _, e := range d.file.Entries {
			index := slices.IndexFunc(wanted, func(t Timeouts) bool { return t.Entry.File == file && entryKey(t.Entry) == entryKey(e) })
			switch {
			case index < 0 || e.Err != nil:
			case e.Scope == config.Plugin:
				d.leave(e, obstacle(e))
			default:
				d.setTimeouts(e, wanted[index].Start, wanted[index].Call)
			}
		}
	})
}

func (d *draft) setTimeouts(e config.Entry, start, call time.Duration) {
	startKey, callKey := e.TimeoutKeys()
	oneKey := startKey.Key == callKey.Key && !startKey.Unconfirmed && !callKey.Unconfirmed
	var startSet, callSet bool
	switch {
	case !oneKey:
		startSet = d.setKey(e, startKey, start, e.StartTimeout())
		callSet = d.setKey(e, callKey, call, e.CallTimeout())
	case start+call > 0:
		both := max(cmp.Or(start, e.StartTimeout()), cmp.Or(call, e.CallTimeout(), e.StartTimeout()))
		startSet = d.setKey(e, startKey, both, max(e.StartTimeout(), e.CallTimeout()))
		callSet = startSet
		if startSet {
			start = both
		}
	}
	if !startSet {
		d.suggest(e, "start", startKey, start)
	}
	if !callSet {
		d.suggest(e, "call", callKey, call)
	}
	if e.Shim == nil || !editable(e) {
		return
	}
	shim := *e.Shim
	if startSet {
		shim.StandIn = standIn(start)
	} else {
		shim.StartTimeout = cmp.Or(start, shim.StartTimeout)
	}
	if !callSet {
		shim.CallTimeout = cmp.Or(call, shim.CallTimeout)
	}
	d.setShim(e, shim)
}

// setKey reports whether the client's own key will hold the limit.
func (d *draft) setKey(e config.Entry, t config.Timeout, limit, current time.Duration) bool {
	if limit == 0 || t.Key == "" || t.Unconfirmed {
		return false
	}
	value := inUnits(limit, t.Unit)
	if value == inUnits(current, t.Unit) {
		return true
	}
	edit := d.doc.Set(e.Node, t.Key, value)
	if edit == nil {
		return false
	}
	change := Change{Name: label(e), After: t.Key + ": " + value}
	old := e.Node.Get(t.Key)
	if old.Kind() != document.Null {
		change.Before = t.Key + ": " + old.Text()
	}
	d.edit = append(d.edit, edit...)
	d.Changes = append(d.Changes, change)
	return true
}

// suggest tells what the user could set for a limit that no key of the client's was given.
func (d *draft) suggest(e config.Entry, boundary string, t config.Timeout, limit time.Duration) {
	var text string
	switch {
	case limit == 0:
		return
	case t.Key != "":
		text = fmt.Sprintf("try %s: %s for the %s timeout; that key is not confirmed, so it was not written", t.Key, inUnits(limit, t.Unit), boundary)
	case t.Variable != "":
		text = fmt.Sprintf("%s takes its %s timeout from %s, for all servers; this one needs at least %s",
			e.Client.Name, boundary, t.Variable, inUnits(limit, time.Millisecond))
	case e.Shim == nil:
		text = fmt.Sprintf("%s has no key for the %s timeout; once the entry runs through preheat, its --%s-timeout holds it", e.Client.Name, boundary, boundary)
	default:
		return
	}
	d.note(label(e), text)
}

// inUnits rounds up to a whole number, which every client takes.
func inUnits(limit, unit time.Duration) string {
	return strconv.FormatInt(int64((limit+unit-1)/unit), 10)
}
