package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install"
	"github.com/preheat-mcp/preheat/internal/inspect"
	"github.com/preheat-mcp/preheat/internal/inspect/profile"
	"github.com/preheat-mcp/preheat/internal/server"
)

// writeTimeouts puts the ceilings of a profile into the entries of its servers.
func (c *profileCmd) writeTimeouts(measured profile.Report, servers []server.Spec, entries []config.Entry) error {
	if measured.Interrupted {
		return errors.New("nothing was written, since the profile was interrupted")
	}
	var wanted []install.Timeouts
	notes := map[string][]install.Note{} // by file
	for _, e := range entries {
		own, err := e.Server()
		if err != nil {
			continue // the profile has said why
		}
		var start, call time.Duration
		kept := []string{"its timeouts stay: this file starts it differently from the entry that was measured; profile it with --client"}
		if i := measuredAs(own, e.Name, servers); i >= 0 {
			start, call, kept = measured.Servers[i].Timeouts(e)
		} else if inspect.IsCached(own) {
			continue
		}
		wanted = append(wanted, install.Timeouts{Entry: e, Start: start, Call: call})
		for _, why := range kept {
			notes[e.File.Path] = append(notes[e.File.Path], install.Note{Name: e.Name, Text: why})
		}
	}
	plan := install.Setup{Home: c.home()}.SetTimeouts(wanted)
	for _, r := range plan {
		r.Notes = append(r.Notes, notes[r.Path]...)
	}
	dialogue := *c.app
	if c.json { // stdout is taken
		dialogue.stdout = c.stderr
	}
	fmt.Fprintln(dialogue.stdout)
	return dialogue.rewrite(plan, c.consent)
}

// measuredAs returns the index of the server whose figures hold for an entry's own, or -1.
func measuredAs(own server.Spec, name string, servers []server.Spec) int {
	same := func(s server.Spec) bool { return inspect.Key(s) == inspect.Key(own) }
	if i := slices.IndexFunc(servers, func(s server.Spec) bool { return same(s) && s.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(servers, same) // a name that was taken got a number
}
