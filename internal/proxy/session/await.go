package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// Await waits, side by side, until each named server has answered or will not in time.
// Without names it takes the needed servers, and without a deadline each has its own.
func (s *Session) Await(ctx context.Context, names []string, deadline time.Duration) (server.Result, error) {
	awaited, err := s.members.named(names)
	if err != nil {
		return server.Result{}, err
	}
	began := time.Now()
	s.Start()
	return awaited.await(ctx, began, deadline), nil
}

// Needed returns the names of the servers that [Session.Await] would wait for.
func (s *Session) Needed(names []string) ([]string, error) {
	needed, err := s.members.named(names)
	return needed.names(), err
}

// CheckNames returns an error that lists the known servers if one of names is not among them.
func CheckNames(names, known []string) error {
	for _, name := range names {
		switch {
		case len(known) == 0:
			return fmt.Errorf("unknown server %q; none is configured", name)
		case !slices.Contains(known, name):
			return fmt.Errorf("unknown server %q; the known ones are %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

// named returns the members with these names, or the needed ones if there are no names.
func (all members) named(names []string) (members, error) {
	if len(names) == 0 {
		return all.where(func(m *member) bool { return !m.optional }), nil
	}
	if err := CheckNames(names, all.names()); err != nil {
		return nil, err
	}
	return all.where(func(m *member) bool { return slices.Contains(names, m.name) }), nil
}

func (all members) await(ctx context.Context, began time.Time, deadline time.Duration) server.Result {
	late := make([]*server.Missing, len(all))
	var waiters sync.WaitGroup
	for i, m := range all {
		waiters.Go(func() { late[i] = m.server.Await(ctx, deadline) })
	}
	waiters.Wait()
	result := all.readiness(late)
	result.WaitedMS = text.Millis(time.Since(began))
	return result
}

// readiness says which members are ready now. Those that have an entry in late are missing for
// that cause. The others are looked at afresh, since one may have died while the rest were awaited.
func (all members) readiness(late []*server.Missing) server.Result {
	result := server.Result{Ready: []string{}, Missing: []server.Missing{}}
	for i, m := range all {
		missing := m.server.Missing()
		if late != nil && late[i] != nil {
			missing = late[i]
		}
		if missing == nil {
			result.Ready = append(result.Ready, m.name)
		} else {
			result.Missing = append(result.Missing, *missing)
		}
	}
	return result
}
