package upstream

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
)

var errHoldsSecret = errors.New("its answers hold the value of a secret from its environment or arguments, so they are not cached")

// A cache finds the catalogue for a client, and has what the live server says stored. The writing
// happens on another goroutine, so that no message waits for a disk or for another process's lock.
type cache struct {
	*core
	store  *catalog.Store
	lists  *lists
	health *health

	found        catalog.Catalogue // what the client is served from
	exact        bool              // the catalogue that was found is this session's own
	asksForRoots bool              // the server did so when that catalogue was learned
	lookupRoots  string            // the roots that it was looked up with
	givenRoots   string            // the roots that the server asked for and got
	rootsMoved   bool              // they have changed since, so it is unclear whose lists these are

	unsaved     bool // the server has said something that is not on its way to the disk
	nextRefusal func() error
	nextSave    func() error
	writing     bool
	err         error // of the last write
}

// find returns the catalogue for a handshake, which is empty if there is none.
func (c *cache) find(request handshake.Request, client mcp.Client, roots string) catalog.Catalogue {
	found, _ := c.store.Find(catalog.Query{Handshake: request, Client: client, Roots: roots})
	return found
}

// forget is called when the client introduces itself anew.
func (c *cache) forget() {
	c.found = catalog.Catalogue{}
	c.exact = false
	c.lookupRoots = ""
	c.givenRoots = ""
}

// load finds the session's catalogue, and gives the lists theirs unless those depend on roots not yet known.
func (c *cache) load() catalog.Catalogue {
	if !c.terms.request.Capabilities().Get("roots").Present() || !c.store.DependsOnRoots() {
		return c.loadFor(catalog.OwnFolder)
	}
	c.asksForRoots = true
	c.lists.awaitingRoots = true
	c.found = c.find(c.terms.request, c.terms.client, catalog.AnyRoots)
	return c.found
}

func (c *cache) loadFor(roots string) catalog.Catalogue {
	found := c.find(c.terms.request, c.terms.client, roots)
	c.found = found
	c.lookupRoots = roots
	c.exact = found.Handshake != nil && !found.Borrowed && found.Lists[mcp.Tools].Known()
	c.lists.awaitingRoots = false
	c.lists.load(found)
	return found
}

// rootsGiven notes the roots that the server has just been told.
func (c *cache) rootsGiven(roots string) {
	c.asksForRoots = true
	if roots == c.givenRoots {
		return
	}
	c.rootsMoved = c.rootsMoved || c.givenRoots != ""
	c.givenRoots = roots
	c.unsaved = true
}

// markUnsaved notes that the live server has said something that is worth storing.
func (c *cache) markUnsaved() { c.unsaved = true }

// save has the catalogue stored soon, if the server has said anything since the last time.
func (c *cache) save(refusal jsonrpc.Value) {
	if !c.unsaved || !c.terms.live || c.rootsMoved {
		c.health.wake()
		return
	}
	c.unsaved = false
	live := catalog.Catalogue{Handshake: c.terms.result, Roots: c.givenRoots}
	if c.terms.request.Era == mcp.Modern {
		live.Refusal = refusal
	}
	for kind, l := range c.lists.byKind {
		live.Lists[kind] = l.initial
	}
	query := catalog.Query{Handshake: c.terms.request, Client: c.terms.client, Roots: cmp.Or(c.givenRoots, c.lookupRoots, catalog.OwnFolder)}
	c.nextSave = func() error { return c.learn(query, live) }
	c.write()
}

// saveRefusal stores a legacy server's refusal of a probe or, given none, takes one back.
func (c *cache) saveRefusal(probe handshake.Request, refusal jsonrpc.Value) {
	query := catalog.Query{Handshake: probe, Client: c.terms.client, Roots: catalog.AnyRoots}
	c.nextRefusal = func() error {
		if refusal == nil {
			return c.warnOf(c.store.DropRefusal(query))
		}
		return c.learn(query, catalog.Catalogue{Refusal: refusal})
	}
	c.write()
}

func (c *cache) write() {
	if c.writing {
		return
	}
	c.writing = true
	c.background.Go(func() {
		var err error
		for job := c.nextJob(nil); job != nil; job = c.nextJob(err) {
			err = job()
		}
	})
}

// nextJob takes the outcome of the last write and returns the next, or nil. It is called without the lock.
func (c *cache) nextJob(err error) (job func() error) {
	c.do(func() {
		c.err = err
		switch {
		case c.nextRefusal != nil:
			job = c.nextRefusal
			c.nextRefusal = nil
		case c.nextSave != nil:
			job = c.nextSave
			c.nextSave = nil
		default:
			c.writing = false
			c.health.publish()
		}
	})
	return job
}

// learn stores all of a catalogue that holds no secret. It is called without the lock.
func (c *cache) learn(query catalog.Query, live catalog.Catalogue) error {
	if c.secrets.Holds(live.Handshake) || c.secrets.Holds(live.Refusal) {
		c.journal.Eventf("%v", errHoldsSecret)
		return errHoldsSecret
	}
	var toolsErr error
	for kind := range mcp.Lists {
		if !c.secrets.Holds(live.Lists[kind].Body) {
			continue
		}
		c.journal.Eventf("the answer to %s holds the value of a secret, so it is not cached", kind.Method())
		live.Lists[kind] = catalog.Answer{}
		if kind == mcp.Tools {
			toolsErr = errHoldsSecret
		}
	}
	return cmp.Or(c.warnOf(c.store.Learn(query, live)), toolsErr)
}

func (c *cache) warnOf(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("cannot store the catalogue: %w", err)
	c.journal.Warn(err)
	return err
}
