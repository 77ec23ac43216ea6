package guard

import (
	"fmt"
	"maps"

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

// A doubt is what the model believes of one tool.
type doubt struct {
	listed   jsonrpc.Value // its definition in the client's list
	borrowed bool

	// corrected is the definition that a refusal gave at correctedAt. It is nil if that said the tool is gone.
	corrected   jsonrpc.Value
	correctedAt Moment

	description *correction
}

// believed returns the definition that a request issued at this moment can have been based on.
func (d *doubt) believed(issued Moment) jsonrpc.Value {
	if d.correctedAt != 0 && d.correctedAt < issued {
		return d.corrected
	}
	return d.listed
}

// ToolsTold notes the list that the client has just been given. The guard keeps result.
func (g *Guard) ToolsTold(result jsonrpc.Value, borrowed bool) {
	t := &g.tools
	t.told = toolList{result: result}
	t.borrowed = borrowed
	// A model that is in mid-turn may still call a tool that the new list lacks, and the tool may still come.
	maps.DeleteFunc(t.doubts, func(name string, _ *doubt) bool { return t.told.index()[name] != nil })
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
		if t.doubts[name] != nil || listed.Equal(t.live.index()[name]) {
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
	return d != nil && t.live.index()[name] == nil && d.believed(issued) != nil
}

// correct returns the live definition if a call was based on another that differs in a way that affects it.
func (t *tools) correct(name string, r Request, now Moment) jsonrpc.Value {
	d := t.doubts[name]
	if d == nil {
		return nil
	}
	believed := d.believed(r.Issued)
	live := t.live.index()[name]
	if believed == nil || live == nil || !affectsCall(believed, live, r.Params.Get("arguments")) {
		return nil
	}
	t.markCorrected(name, now)
	return live
}

func (t *tools) markCorrected(name string, now Moment) {
	d := t.doubts[name]
	if d == nil {
		return
	}
	live := t.live.index()[name]
	if d.correctedAt != 0 && d.corrected.Equal(live) {
		return
	}
	if d.correctedAt != 0 && d.corrected != nil {
		d.listed = d.corrected
	}
	d.corrected = live
	d.correctedAt = now
}

// descriptionOf returns the correction that a tool's description needs, or nil. Only a borrowed
// one does: it may describe another account or folder, where an exact one was merely reworded.
func (t *tools) descriptionOf(name, server string) *correction {
	d := t.doubts[name]
	if d == nil || !d.borrowed || t.live.index()[name] == nil {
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
