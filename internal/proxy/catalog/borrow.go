package catalog

import (
	"math/bits"
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// This file holds the rules for lending a variant to a session of another origin. They are strict
// because some things cannot be taken back: instructions in any client, and the tool list in a
// client that does not list again.

// lines is a set of the ways in which two origins can differ. The values are stored.
type lines uint8

const (
	acrossWorktrees lines = 1 << iota // and across the subfolders of one repository
	acrossProjects
	acrossSettings
	acrossClients
	acrossCredentials
	acrossPrograms

	acrossFolders = acrossWorktrees | acrossProjects
)

// has reports whether l holds any of the others.
func (l lines) has(others lines) bool { return l&others != 0 }

func (l lines) count() int { return bits.OnesCount8(uint8(l)) }

// parts is a set of the answers in a catalogue. The values are stored.
type parts uint8

const (
	handshakePart parts = 1 << iota
	toolsPart
	promptsPart
	resourcesPart
	templatesPart
)

var partOf = [mcp.Lists]parts{
	mcp.Tools: toolsPart, mcp.Prompts: promptsPart, mcp.Resources: resourcesPart, mcp.Templates: templatesPart,
}

// partsWhere returns the answers of c that match.
func partsWhere(c *Catalogue, matches func(jsonrpc.Value) bool) parts {
	var found parts
	if matches(c.Handshake) {
		found |= handshakePart
	}
	for list := range mcp.Lists {
		if matches(c.Lists[list].Body) {
			found |= partOf[list]
		}
	}
	return found
}

// evidence is what an entry's sessions have shown about the lines that matter to its server.
type evidence struct {
	// differed are the lines along which it has given different answers. Nothing is lent along them again.
	differed lines
	// agreed has acrossProjects and acrossClients once it has given the same answer along them.
	agreed lines
	// harmless are the hashed names of the variables that have had two values with the same answer.
	// They count one by one, since a harmless LANG says nothing of READ_ONLY.
	harmless []string
}

// proven returns the lines of a gap that the server has been seen not to care about.
func (e *evidence) proven(g gap) lines {
	proven := e.agreed
	if e.areHarmless(g.settings) {
		proven |= acrossSettings
	}
	if e.areHarmless(g.credentials) {
		proven |= acrossCredentials
	}
	return proven & g.lines
}

func (e *evidence) areHarmless(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(e.harmless, name) })
}

// allows reports whether a client may borrow tools across a gap.
func (e *evidence) allows(g gap, client mcp.Client) bool {
	open := e.proven(g) | acrossWorktrees
	if !client.IgnoresListChanges {
		open |= acrossSettings | acrossCredentials | acrossClients | acrossPrograms
	}
	return g.lines&^open == 0 && !g.lines.has(e.differed)
}

// lend returns as much of v as a client may be given across a gap.
func (e evidence) lend(v *variant, g gap, client mcp.Client) (Catalogue, bool) {
	if v.format1 && v.kind == emptyFolder && !client.IgnoresListChanges && v.instructions() == "" {
		// Nothing in it is beyond taking back, so it goes on serving every project as it did before.
		e.agreed |= acrossProjects
	}
	tools := v.Lists[mcp.Tools]
	switch {
	case v.superseded,
		v.outdated && g.lines != 0,
		v.doubted && client.IgnoresListChanges,
		g.lines.has(acrossProjects) && tools.Known() && !tools.IsError && !tools.hasItems(mcp.Tools),
		!e.allows(g, client):
		return Catalogue{}, false
	}

	lent := v.Catalogue
	lent.Borrowed = g.lines != 0 || v.doubted || v.format1
	withheld := e.withheld(v, g)
	if withheld&handshakePart != 0 {
		lent.Handshake = nil
	}
	for list := range mcp.Lists {
		if withheld&partOf[list] != 0 {
			lent.Lists[list] = Answer{}
		}
	}
	return lent, true
}

// withheld returns the answers of v that must not cross a gap, even where its other answers may.
func (e *evidence) withheld(v *variant, g gap) parts {
	var withheld parts
	if g.lines.has(acrossFolders | acrossCredentials) {
		for list := range mcp.Lists {
			if list.ByURI() && v.Lists[list].hasItems(list) {
				withheld |= partOf[list]
			}
		}
	}
	if g.lines.has(acrossFolders) {
		withheld |= v.namesFolder
	}
	if !g.lines.has(acrossCredentials) {
		return withheld
	}
	withheld |= partsWhere(&v.Catalogue, mcp.IsPrivate)
	if !e.areHarmless(g.credentials) {
		if v.instructions() != "" {
			withheld |= handshakePart
		}
		if v.Lists[mcp.Prompts].hasItems(mcp.Prompts) {
			withheld |= promptsPart
		}
	}
	return withheld
}
