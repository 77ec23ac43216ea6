package catalog

import (
	"slices"

	"github.com/preheat-mcp/preheat/internal/mcp"
)

// This file draws evidence from a live answer and a stored one.

// maxHarmless bounds the variables that are remembered as harmless.
const maxHarmless = 512

// noteAgreement records that the server gave the same answer in two origins.
func (e *evidence) noteAgreement(live, stored *variant, g gap) {
	kinds := []folderKind{live.kind, stored.kind}
	if slices.Contains(kinds, emptyFolder) && slices.Contains(kinds, realProject) {
		e.agreed |= acrossProjects
	}
	if stored.format1 {
		return
	}
	if live.client != stored.client {
		e.agreed |= acrossClients
	}
	for _, name := range slices.Concat(g.settings, g.credentials) {
		if !slices.Contains(e.harmless, name) {
			e.harmless = append(e.harmless, name)
		}
	}
	e.harmless = e.harmless[max(len(e.harmless)-maxHarmless, 0):]
}

// noteDifference records that the server gave different answers in two origins.
func (e *evidence) noteDifference(live, stored *variant, g gap, client mcp.Client) {
	suspects := e.suspects(live, stored, g)
	// With several suspects, and nothing lent between the two, a later session can tell them apart at no risk.
	if suspects.count() > 1 && !e.allows(g, client) {
		return
	}
	e.differed |= suspects
	if suspects.has(acrossWorktrees) {
		e.differed |= acrossProjects
	}
}

// suspects returns the lines of a gap that may have caused a difference, or none if the cause is known already.
func (e *evidence) suspects(live, stored *variant, g gap) lines {
	crossed := g.lines
	switch {
	case stored.format1:
		return crossed & acrossProjects
	case crossed.has(acrossFolders) && live.namesFolder|stored.namesFolder != 0:
		return crossed & acrossFolders
	case crossed.has(acrossPrograms):
		return acrossPrograms
	case live.kind == emptyFolder && stored.kind == emptyFolder && crossed&^acrossFolders != 0:
		crossed &^= acrossFolders
	}
	if crossed.has(e.differed) {
		return 0
	}
	if unproven := crossed &^ e.proven(g); unproven != 0 {
		crossed = unproven
	}
	// Two sessions nearly always differ in some variable, so settings are blamed only when nothing else can be.
	if others := crossed &^ acrossSettings; others != 0 {
		return others
	}
	return crossed
}

// without returns the evidence in e that is not in other.
func (e evidence) without(other evidence) evidence {
	inOther := func(name string) bool { return slices.Contains(other.harmless, name) }
	return evidence{
		differed: e.differed &^ other.differed,
		agreed:   e.agreed &^ other.agreed,
		harmless: slices.DeleteFunc(slices.Clone(e.harmless), inOther),
	}
}
