package proxy

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/overrides"
)

// Folders say where a server is booted to warm it.
type Folders uint8

// The choices of folders.
const (
	// OwnFolder is the server's working folder alone.
	OwnFolder Folders = iota
	// BothFolders adds an empty scratch folder. If the two answers are the same, every project may borrow them.
	BothFolders
	// ScratchFolder is the empty folder alone. The first session in a project makes the comparison.
	ScratchFolder
	// Anywhere is the empty folder alone, with the user's word that its answer holds in every project.
	Anywhere
)

// WarmOptions say for whom, and for where, a catalogue is learned.
type WarmOptions struct {
	Folders Folders
	// InFolder returns the server as its client would start it in a folder. If it is nil, only the folder changes.
	InFolder func(dir string) server.Spec

	// Client is the id of the client whose handshake to use. If it is not known, the server is
	// booted under preheat's own name, and again for each client that could not borrow that answer.
	Client string
	// Environments are what such clients give the server, by their id, where that is known.
	Environments map[string][]string

	// Since is when the warming began. Catalogues from before then are superseded.
	Since time.Time
}

// Warmed is what came of warming a server.
type Warmed struct {
	server.Status
	// Unconfirmed means that no project may borrow the catalogue until one has given the same answer.
	Unconfirmed bool
	// FollowsFolder means that the server's answers differ between projects, so that each must learn its own.
	FollowsFolder bool
	// UpdateErr says why a newer version of its package could not be looked for or installed.
	UpdateErr error
}

// Warm boots a server to learn its catalogue, in each era that it has, and stops it again.
// One that is spare or shared, and is warmed for its own folder, is then left ready with the keeper.
// The error is worded to follow the server's name.
func (h Host) Warm(ctx context.Context, s server.Spec, options WarmOptions) (Warmed, error) {
	s, _ = overrides.Apply(s, h.Home)
	warmed := Warmed{Status: server.Status{Server: s.Name}}
	w := warming{Host: h, WarmOptions: options, client: h.Clients.ByID(options.Client)}
	probe, fallback := handshakesOf(w.client)

	if options.Folders == ScratchFolder || options.Folders == Anywhere {
		inScratch, remove, err := w.inScratchFolder(s)
		if err != nil {
			return warmed, err
		}
		defer remove()
		s = inScratch
	}
	warmed.UpdateErr = h.Update(ctx, s, fallback)
	keeper := h.keeper(s)
	if keeper.Keeps(s) {
		keeper.Clear(ctx, s, "the server is being warmed")
	}
	var err error
	warmed.Status, err = w.boot(ctx, s, w.client)
	if err != nil {
		return warmed, err
	}
	w.bootForOtherClients(ctx, s)
	if options.Folders == BothFolders {
		w.compareWithScratchFolder(ctx, s)
	}
	if options.Folders != OwnFolder {
		decided, differ := h.store(s, h.program(s)).ProjectsDecided()
		warmed.Unconfirmed = !decided
		warmed.FollowsFolder = differ
	} else if keeper.Keeps(s) {
		if err := keeper.Prepare(ctx, s, fallback, probe); err != nil {
			return warmed, errors.New(s.Secrets().Redact(err.Error()))
		}
	}
	return warmed, nil
}

// A warming is the boots that one server gets.
type warming struct {
	Host
	WarmOptions
	client mcp.Client
}

func (w warming) boot(ctx context.Context, s server.Spec, client mcp.Client) (server.Status, error) {
	probe, fallback := handshakesOf(client)
	return session.Warm(ctx, func() upstream.Config {
		config := w.learningConfig(s)
		config.Store.Anywhere = w.Folders == Anywhere
		config.Store.Supersedes = w.Since
		return config
	}, probe, fallback)
}

// bootOnTrial is a boot that only adds to what is known. A server may well fail in an empty folder.
func (w warming) bootOnTrial(ctx context.Context, s server.Spec, client mcp.Client) {
	w.unrecorded = true
	if ctx.Err() == nil {
		_, _ = w.boot(ctx, s, client)
	}
}

// bootForOtherClients gives a catalogue of their own to the clients that list only once,
// if it is not known which client will run the server.
func (w warming) bootForOtherClients(ctx context.Context, s server.Spec) {
	if w.Client != "" {
		return
	}
	for _, client := range w.Clients {
		if !client.IgnoresListChanges {
			continue
		}
		as := s
		if env, known := w.Environments[client.ID]; known {
			as.Env = env
		}
		w.bootOnTrial(ctx, as, client)
	}
}

// compareWithScratchFolder finds out whether the server's answers depend on the project, unless that is known.
func (w warming) compareWithScratchFolder(ctx context.Context, s server.Spec) {
	decided, _ := w.store(s, w.program(s)).ProjectsDecided()
	if decided {
		return
	}
	inScratch, remove, err := w.inScratchFolder(s)
	if err != nil {
		return // Each project then learns its own catalogue.
	}
	defer remove()
	// An entry whose command line holds the folder is another entry in each one.
	if inScratch.ID() == s.ID() {
		w.bootOnTrial(ctx, inScratch, w.client)
	}
}

// inScratchFolder returns the server as it runs in a new, empty folder.
func (w warming) inScratchFolder(s server.Spec) (_ server.Spec, remove func(), _ error) {
	dir, err := os.MkdirTemp("", catalog.ScratchPrefix)
	if err != nil {
		return s, nil, err
	}
	if w.InFolder != nil {
		there := w.InFolder(dir)
		s.Command = there.Command
		s.Env = there.Env
	}
	s.Dir = dir
	return s, func() { _ = os.RemoveAll(dir) }, nil
}

// learn boots a server once for a client, stores its catalogue beside the others, and stops it again.
func (h Host) learn(ctx context.Context, s server.Spec, client handshake.Request) error {
	h.unrecorded = true
	newServer := func() upstream.Config { return h.learningConfig(s) }
	_, err := session.Warm(ctx, newServer, client.In(mcp.Modern), client.In(mcp.Legacy))
	return err
}

// learningConfig returns what it takes to boot a process of the server only to learn its catalogue.
func (h Host) learningConfig(s server.Spec) upstream.Config {
	h.Checking = true
	s.Start = server.Fresh
	return h.assemble(s)
}

// IsWarm reports whether a session in the server's folder would find its tools on disk.
func (h Host) IsWarm(s server.Spec) bool {
	s, _ = overrides.Apply(s, h.Home)
	store := h.store(s, h.program(s))
	for _, client := range append(mcp.Clients{{}}, h.Clients...) {
		probe, fallback := handshakesOf(client)
		for _, request := range []handshake.Request{fallback, probe} {
			found, _ := store.Find(catalog.Query{Handshake: request, Client: client, Roots: catalog.AnyRoots})
			if found.Complete() {
				return true
			}
		}
	}
	return false
}

// handshakesOf returns a client's two handshakes, since a server's tools may follow its name, version and capabilities.
// For a client that is not known they declare nothing, which gets the tools that all clients get.
func handshakesOf(client mcp.Client) (probe, fallback handshake.Request) {
	info := mcp.OwnInfo()
	if client.Name != "" {
		info = info.Set(jsonrpc.String(client.Name), "name")
	}
	capabilities := jsonrpc.Value(cmp.Or(client.Capabilities, "{}"))
	probe = handshake.NewRequest(mcp.LatestModern, capabilities, info)
	fallback = handshake.NewRequest(cmp.Or(client.Version, mcp.LatestLegacy), capabilities, info)
	return probe, fallback
}
