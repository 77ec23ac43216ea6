package session

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// maxReported bounds the notes that one session logs, since some servers list new addresses each time.
const maxReported = 1000

// A lister answers the client's requests for lists, and keeps the directories up to date.
type lister struct {
	members    members
	options    Options
	jobs       *jobs
	negotiator *negotiator
	statusTool *statusTool

	lists    [mcp.Lists]mergedList
	reported map[string]bool
}

// A mergedList is a directory, and how well it reflects the servers.
type mergedList struct {
	directory
	complete bool            // every needed server has had its chance to list
	known    []jsonrpc.Value // the lists that the last refresh merged, unless a fetch has followed it
}

func newLister(all members, options Options, jobs *jobs, negotiator *negotiator, statusTool *statusTool) *lister {
	l := &lister{members: all, options: options, jobs: jobs, negotiator: negotiator, statusTool: statusTool, reported: map[string]bool{}}
	for kind := range mcp.Lists {
		l.lists[kind].directory = directory{kind: kind, bare: options.Bare}
	}
	return l
}

// answer takes a request for a list. The first page has all that every server gives at once, which
// is its whole list unless that is very long. Later pages have the rest, one server at a time.
func (l *lister) answer(m jsonrpc.Message, kind mcp.List) {
	job := l.jobs.begin(m)
	if cursor := m.Body.Get("cursor"); cursor.Present() {
		l.answerLaterPage(job, kind, cursor)
		return
	}
	s := l.ask(kind, job.id)
	l.jobs.afterSurvey(s, func() { s.wait(job.ctx) }, func() {
		if job.cancelled {
			return
		}
		if l.options.Pooled && l.negotiator.hasLegacyServer(l.negotiator.request) {
			l.jobs.finish(job, mcp.NoSuchMethod(nil))
			return
		}
		pages := pagesOf(s, kind)
		entries := l.mergeFetched(kind, pages)
		if kind == mcp.Tools {
			entries = append(entries, entry{item: l.statusTool.definition(l.lists[kind].notes)})
		}
		l.jobs.finish(job, l.reply(kind, entries, positionsAfter(pages...)))
	})
}

func (l *lister) answerLaterPage(job *job, kind mcp.List, cursor jsonrpc.Value) {
	positions := decodeCursor(cursor)
	owner := l.members.where(func(m *member) bool { return len(positions) > 0 && m.name == positions[0].Server })
	if owner == nil {
		l.jobs.finish(job, jsonrpc.NewError(nil, jsonrpc.CodeInvalidParams, "Invalid cursor: list again from the start", nil))
		return
	}
	own := positions[0].Cursor
	s := ask(owner, job.id, kind.Method(), l.negotiator.request.BareParams().Set(own, "cursor"))
	l.jobs.afterSurvey(s, func() { s.wait(job.ctx) }, func() {
		reply := s.replies[0]
		// Some servers end a list with an empty cursor, and then refuse it.
		if reply.Kind == jsonrpc.Error && !own.Is("") {
			l.jobs.finish(job, reply)
			return
		}
		p := page{owner[0], reply.Body}
		entries := l.lists[kind].extend(p, l.negotiator.era())
		l.jobs.finish(job, l.reply(kind, entries, append(positionsAfter(p), positions[1:]...)))
	})
}

// fetch brings a directory up to date by asking the servers, and calls then when all have replied or ctx has ended.
func (l *lister) fetch(ctx context.Context, kind mcp.List, then func()) {
	s := l.ask(kind, nil)
	l.jobs.afterSurvey(s, func() { s.wait(ctx) }, func() {
		l.mergeFetched(kind, pagesOf(s, kind))
		then()
	})
}

// refresh brings a directory up to date with what is known, without asking any server.
func (l *lister) refresh(kind mcp.List) {
	list := &l.lists[kind]
	known := make([]jsonrpc.Value, len(l.members))
	pages := make([]page, len(l.members))
	allKnown := true
	for i, m := range l.members {
		known[i] = m.server.Known(kind)
		pages[i] = page{m, known[i]}
		allKnown = allKnown && (known[i] != nil || !m.mayHave(kind.Capability()))
	}
	list.complete = list.complete || allKnown
	// Without prefixes, a server that has yet to list may turn out to have the same name as another.
	namesAreFinal := list.complete || !l.options.Bare && !kind.ByURI()
	if namesAreFinal && !slices.EqualFunc(known, list.known, jsonrpc.Value.Equal) {
		l.merge(kind, pages)
		list.known = known
	}
}

func (l *lister) ask(kind mcp.List, id jsonrpc.Value) *survey {
	return ask(l.members.thatMayHave(kind.Capability()), id, kind.Method(), l.negotiator.request.BareParams())
}

// pagesOf returns what each server listed, or its last known list if it gave none.
func pagesOf(s *survey, kind mcp.List) []page {
	pages := make([]page, len(s.asked))
	for i, m := range s.asked {
		pages[i] = page{m, s.replies[i].Body}
		if s.replies[i].Kind != jsonrpc.Result {
			pages[i].result = m.server.Known(kind)
		}
	}
	return pages
}

func (l *lister) mergeFetched(kind mcp.List, pages []page) []entry {
	l.lists[kind].complete = true
	l.lists[kind].known = nil
	return l.merge(kind, pages)
}

func (l *lister) merge(kind mcp.List, pages []page) []entry {
	entries := l.lists[kind].merge(pages, l.negotiator.era())
	for _, n := range l.lists[kind].notes {
		l.report(kind, n)
	}
	return entries
}

// report logs a note once. It also warns of those that change which tools and prompts the user has.
func (l *lister) report(kind mcp.List, n note) {
	line := n.topic + ": " + n.text
	if l.reported[line] || len(l.reported) >= maxReported {
		return
	}
	l.reported[line] = true
	for _, m := range n.about {
		m.journal.Eventf("%s", line)
	}
	if l.options.Warn != nil && !kind.ByURI() && n.topic != topicMended {
		l.options.Warn(line)
	}
}

// reply makes one page of a merged list.
func (l *lister) reply(kind mcp.List, entries []entry, next []position) jsonrpc.Message {
	result := jsonrpc.EmptyObject
	if l.negotiator.era() == mcp.Modern {
		result = mcp.Modern.Unconfirmed(result).Set(mcp.OwnInfo(), mcp.Meta, mcp.MetaServerInfo)
	}
	if len(next) > 0 {
		result = result.Set(encodeCursor(next), "nextCursor")
	}
	return jsonrpc.NewResult(nil, withEntries(result, kind, entries))
}

// withEntries writes entries into result under the names that the client is to see.
// It copies each once, since a list may be megabytes long.
func withEntries(result jsonrpc.Value, kind mcp.List, entries []entry) jsonrpc.Value {
	head, _, tail := result.Set(jsonrpc.Null, kind.Field()).Cut(kind.Field())
	size := len(head) + len("[]") + len(tail)
	for _, e := range entries {
		size += len(e.item) + len(e.shown) - len(e.own) + len(",")
	}
	out := make(jsonrpc.Value, 0, size)
	out = append(out, head...)
	out = append(out, '[')
	for _, e := range entries {
		if e.shown == e.own {
			out = append(out, e.item...)
		} else {
			before, _, after := e.item.Cut(kind.Key())
			out = append(out, before...)
			out = append(out, jsonrpc.String(e.shown)...)
			out = append(out, after...)
		}
		out = append(out, ',')
	}
	out = bytes.TrimSuffix(out, []byte(","))
	out = append(out, ']')
	return append(out, tail...)
}

// A position is where one server's list goes on. The gateway's cursor holds one for each server
// that has more, so nothing needs to be remembered between pages.
type position struct {
	Server string        `json:"server"`
	Cursor jsonrpc.Value `json:"cursor"`
}

func positionsAfter(pages ...page) []position {
	var positions []position
	for _, p := range pages {
		if cursor := p.result.Get("nextCursor"); cursor.Present() {
			positions = append(positions, position{p.member.name, cursor})
		}
	}
	return positions
}

func encodeCursor(positions []position) jsonrpc.Value {
	encoded, _ := json.Marshal(positions) // It holds only strings and valid JSON.
	return jsonrpc.String(base64.RawURLEncoding.EncodeToString(encoded))
}

// decodeCursor returns nil for a cursor that the gateway did not make.
func decodeCursor(cursor jsonrpc.Value) []position {
	encoded, err := base64.RawURLEncoding.DecodeString(cursor.Text())
	if err != nil {
		return nil
	}
	var positions []position
	err = json.Unmarshal(encoded, &positions)
	// A line break would split the request to a server in two.
	if err != nil || bytes.ContainsAny(encoded, "\r\n") {
		return nil
	}
	return positions
}
