package guard

import (
	"cmp"
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// tools are a server's tools, as the client has them and as they are.
type tools struct {
	told, live toolList
	borrowed   bool              // the client's list was learned in other circumstances
	doubts     map[string]*doubt // by name: the tools whose live definition was not the client's
}

// A toolList is a result of tools/list. It is indexed only when two lists differ, which is rare.
type toolList struct {
	result jsonrpc.Value
	byName map[string]jsonrpc.Value
}

func (l *toolList) index() map[string]jsonrpc.Value {
	if l.byName == nil {
		l.byName = map[string]jsonrpc.Value{}
		for tool := range l.result.Get(mcp.Tools.Field()).Items() {
			l.byName[tool.Get("name").Text()] = tool
		}
	}
	return l.byName
}

// A doubt is about one tool whose live definition was not the one in the client's list.
type doubt struct {
	listed   jsonrpc.Value // that definition
	borrowed bool
	// relistedAt is when the client got the live one, if it has. A model that was in mid-turn did not.
	relistedAt Moment

	corrected   jsonrpc.Value // the live definition that the notice is about
	notice      notice
	correctedAt Moment // of its first refusal
	goneAt      Moment // of the refusal that said that the tool is gone

	description *correction
}

func (d *doubt) relistedBefore(issued Moment) bool { return d.relistedAt != 0 && d.relistedAt < issued }

// ToolsTold notes the list that the client has just been given. The guard keeps result.
func (g *Guard) ToolsTold(result jsonrpc.Value, borrowed bool) {
	t := &g.tools
	t.told = toolList{result: result}
	t.borrowed = borrowed
	for name, d := range t.doubts {
		if d.relistedAt == 0 && t.told.index()[name] != nil {
			d.relistedAt = g.Now()
			d.notice.given()
		}
	}
}

// ToolsLive notes the server's own list, and keeps result. Once the process has been called, a
// change is its own doing, as it would be without preheat, and puts no further tool in doubt.
func (g *Guard) ToolsLive(result jsonrpc.Value, called bool) {
	t := &g.tools
	if !result.Equal(t.live.result) {
		t.live = toolList{result: result}
	}
	if called || t.told.result == nil || t.told.result.Equal(result) {
		return
	}
	for name, listed := range t.told.index() {
		known := t.doubts[name] != nil && t.doubts[name].relistedAt == 0
		if known || listed.Equal(t.live.index()[name]) {
			continue
		}
		if t.doubts == nil {
			t.doubts = map[string]*doubt{}
		}
		t.doubts[name] = &doubt{listed: listed, borrowed: t.borrowed}
	}
}

func (t *tools) isReadOnly(name string) bool {
	return t.live.index()[name].Get("annotations", "readOnlyHint").IsTrue()
}

func (t *tools) isMissing(name string, issued Moment) bool {
	d := t.doubts[name]
	return d != nil && t.live.index()[name] == nil && (d.goneAt == 0 || issued < d.goneAt)
}

// correct returns the live definition if a call must be refused with it, and otherwise nil.
func (t *tools) correct(name string, r Request, now Moment) jsonrpc.Value {
	d := t.doubts[name]
	live := t.live.index()[name]
	if d == nil || live == nil {
		return nil
	}
	if !live.Equal(d.corrected) {
		d.follow(live)
	}
	arguments := r.Params.Get("arguments")
	if d.notice.read || !affectsCall(d.listed, live, arguments) {
		return nil
	}
	if !d.mayBeOutdated(r, live, !t.isReadOnly(name)) {
		return nil
	}
	admitted := d.notice.admits(r, true, now)
	if admitted {
		return nil
	}
	d.correctedAt = cmp.Or(d.correctedAt, now)
	return live
}

// mayBeOutdated reports whether a call that the change affects is to be taken as based on the old definition.
// Once the live one has gone out, a call may be based on either, since a turn's later calls were
// written before. Such a call counts as outdated where that shows, or where it would do harm unseen.
func (d *doubt) mayBeOutdated(r Request, live jsonrpc.Value, writes bool) bool {
	arguments := r.Params.Get("arguments")
	corrected := d.correctedAt != 0 && d.correctedAt < r.Issued
	relisted := d.relistedBefore(r.Issued)
	switch {
	case !corrected && !relisted, !fits(arguments, live, d.listed):
		return true
	case !writes || !fits(arguments, d.listed, live):
		return false
	}
	// The client, not the model, acts on the hints, so a new list settles those.
	return reliesOnChangedDefault(d.listed, live, arguments) || !relisted && hintsOf(d.listed) != hintsOf(live)
}

// follow begins a notice about a live definition. If the model had an earlier one, that is what it believes.
func (d *doubt) follow(live jsonrpc.Value) {
	if d.correctedAt != 0 {
		d.listed = d.corrected
	}
	if d.corrected != nil {
		d.notice = notice{}
	}
	d.corrected = live
	d.correctedAt = 0
}

// descriptionOf returns the correction that a tool's description needs, or nil. Only a borrowed
// one does: it may describe another account or folder, where an exact one was merely reworded.
func (t *tools) descriptionOf(name, server string, issued Moment) *correction {
	d := t.doubts[name]
	if d == nil || !d.borrowed || d.relistedBefore(issued) || t.live.index()[name] == nil {
		return nil
	}
	live := t.live.index()[name].Get("description").Text()
	if d.description == nil && live == d.listed.Get("description").Text() {
		return nil
	}
	text := fmt.Sprintf("This is the current description of the tool %q of MCP server %q. It replaces the one that you were given:\n%s",
		name, server, live)
	if d.description == nil || d.description.text != text {
		d.description = &correction{text: text}
	}
	return d.description
}
