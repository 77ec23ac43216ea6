package proxy

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/preheat-mcp/preheat/internal/proxy/watch"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
)

// A Restarted is how the restart of one server in one session, or of one kept process, went.
type Restarted struct {
	Row journal.Row // as it was before
	Err error
}

// Restart restarts the servers with this name, or all if it is empty, wherever they are running, and sets their
// stored catalogues aside.
//
// It returns once each is back or has failed, or when ctx ends; the restarts go on even then.
func (h Host) Restart(ctx context.Context, name string) ([]Restarted, error) {
	// This comes first, so that what the new processes teach is kept.
	err := h.Supersede(name)
	if err != nil {
		return nil, err
	}
	rows, err := journal.Rows(h.Home)
	if err != nil {
		return nil, err
	}
	rows = slices.DeleteFunc(rows, func(row journal.Row) bool { return name != "" && row.Server != name })
	outcomes := make([]Restarted, len(rows))
	// The keeper's processes go first, or a session would be handed the old one again.
	for _, kept := range []bool{true, false} {
		var requests sync.WaitGroup
		for i, row := range rows {
			if row.Kept == kept {
				requests.Go(func() { outcomes[i] = Restarted{row, journal.RequestRestart(ctx, h.Home, row, journal.RestartAsked)} })
			}
		}
		requests.Wait()
	}
	return slices.DeleteFunc(outcomes, func(r Restarted) bool { return errors.Is(r.Err, journal.ErrSessionEnded) }), nil
}

// watchFiles restarts a server after each change of the files that it is to --watch, until its journal is closed.
func (h Host) watchFiles(s server.Spec, record *journal.Journal) {
	paths := make([]string, len(s.Watch))
	for i, path := range s.Watch {
		if !filepath.IsAbs(path) {
			path = filepath.Join(s.Dir, path)
		}
		paths[i] = filepath.Clean(path)
	}
	// The watch must not wait for a restart, since the next change may be what mends a start that hangs.
	err := watch.Run(record.Context(), paths, func(change watch.Change) { go h.restartAfter(change, s, record) })
	if err != nil {
		record.Warn(fmt.Errorf("carrying on without --watch: %v", err)) //nolint:errorlint // wrapped, it could pass for trouble with the state folder
	}
}

// restartAfter restarts a server whose files have changed. A failure shows in its row and its log.
func (h Host) restartAfter(change watch.Change, s server.Spec, record *journal.Journal) {
	ctx := record.Context()
	reason := change.Path + " changed"
	home := h.Home.For(s)
	rows, _ := journal.Rows(home) // without a state folder nothing is kept
	for _, row := range rows {
		// Each session that watches these files gets here, and only the first finds a process from before the change.
		if row.Kept && row.Entry == s.ID() && row.Started.Before(change.Time) {
			_ = journal.RequestRestart(ctx, home, row, reason)
		}
	}
	_ = record.Restart(ctx, reason)
}
