package upstream

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
)

// A learner takes what the live server says to the shelf, off the relay's path.
type learner struct {
	dirty, running, stored bool
	next                   func() error
	err                    error

	lookup string // the roots that the catalogue was looked up with
	roots  string // the roots that the server asked for and got
	moved  bool   // they have changed since, so it is unclear whose lists these are
}

var errHoldsSecret = errors.New("its answers hold the value of a secret from its environment or arguments, so they are not cached")

// learn has the catalogue stored soon, if the server has said anything since the last time.
func (u *Upstream) learn() {
	if u.learner.dirty || !u.learner.stored {
		u.learner.next, u.learner.dirty, u.learner.stored = u.snapshot(), false, true
	}
	if u.learner.running || u.learner.next == nil {
		u.wake()
		return
	}
	u.learner.running = true
	u.background.Go(func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		for store := u.learner.next; store != nil; store = u.learner.next {
			u.learner.next = nil
			u.mu.Unlock()
			err := store()
			u.mu.Lock()
			u.learner.err = err
		}
		u.learner.running = false
		u.publish()
	})
}

// learnNow stores the answer to a probe before the client gets it, since a kill may follow at once.
func (u *Upstream) learnNow() { _ = u.snapshot()() } // it has been logged

// learnEra stores a legacy server's refusal of discover or, given none, takes one back.
func (u *Upstream) learnEra(refusal jsonrpc.Value) {
	known := u.refusal != nil
	if u.refusal = refusal; u.probe.Era != 0 && (refusal != nil || known) {
		_ = u.store(u.query(u.probe, catalog.AnyRoots), catalog.Catalogue{Refusal: refusal}) // it has been logged
	}
}

// snapshot returns a function that stores what is known now, and needs no lock.
func (u *Upstream) snapshot() func() error {
	if !u.welcomeLive || u.learner.moved {
		return func() error { return nil }
	}
	live := catalog.Catalogue{Opening: u.welcome, Roots: u.learner.roots}
	if u.opening.Era == mcp.Modern {
		live.Refusal = u.refusal
	}
	for kind, l := range u.lists {
		live.Lists[kind] = l.initial
	}
	roots := cmp.Or(live.Roots, u.learner.lookup)
	if roots == "" || roots == catalog.AnyRoots {
		roots = catalog.OwnFolder
	}
	query := u.query(u.opening, roots)
	return func() error { return u.store(query, live) }
}

// store needs no lock.
func (u *Upstream) store(query catalog.Query, live catalog.Catalogue) (err error) {
	if u.Secrets.Holds(live.Opening) || u.Secrets.Holds(live.Refusal) {
		u.Journal.Eventf("%v", errHoldsSecret)
		return errHoldsSecret
	}
	for kind := range mcp.Lists {
		if u.Secrets.Holds(live.Lists[kind].Body) {
			u.Journal.Eventf("the answer to %s holds the value of a secret, so it is not cached", kind.Method())
			if live.Lists[kind] = (catalog.Answer{}); kind == mcp.Tools {
				err = errHoldsSecret
			}
		}
	}
	if failure := u.Store.Learn(query, live); failure != nil {
		err = fmt.Errorf("cannot store the catalogue: %w", failure)
		u.Journal.Warn(err)
	}
	u.Store.Touch()
	return err
}

// lookUpRoots asks the client for its roots, to find the catalogue that was learned with them.
func (u *Upstream) lookUpRoots() {
	u.pose(&question{id: newQuestionID(), then: func(reply jsonrpc.Message) {
		if u.learner.lookup != catalog.AnyRoots {
			return
		}
		u.learner.lookup = catalog.Roots(reply.Body, u.Server.Dir)
		cached, _ := u.Store.Find(u.query(u.opening, u.learner.lookup))
		if u.recallLists(cached); !u.catalogued() {
			u.demand()
		}
		for kind := range mcp.Lists {
			if l := &u.lists[kind]; !l.confirmed && (l.known.Known() || u.catalogued() && kind != mcp.Tools) {
				u.serveWaiters(kind)
			}
		}
	}}, jsonrpc.NewRequest(nil, mcp.ListRoots, nil))
}

// rootsGiven notes the roots that the server has just been told. Its lists may follow them, unannounced.
func (u *Upstream) rootsGiven(reply jsonrpc.Message) {
	roots := catalog.Roots(reply.Body, u.Server.Dir)
	if roots != u.learner.roots {
		u.learner.moved = u.learner.moved || u.learner.roots != ""
		u.learner.roots, u.learner.dirty = roots, true
	}
	if u.learner.dirty && !u.fetching() && u.life.called {
		u.learn()
	}
	for kind := range mcp.Lists {
		if l := &u.lists[kind]; !u.life.called && (l.confirmed || l.fetch != nil) {
			u.refetch(kind)
		}
	}
}
