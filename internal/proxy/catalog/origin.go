package catalog

import (
	"strconv"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

// An origin is all that is known to bear on what a server offers. Most of it is held as digests.
type origin struct {
	folder  string
	project string
	program string // empty if it is not known
	account string // who we are to a remote server
	env     fingerprint

	era          mcp.Era
	asked        string // the protocol version that the client asked for
	client       string // its name; empty if it is not known
	features     string // which of the standard capabilities it declares
	capabilities string // all that it declares, which varies with how it was launched
}

// forClient returns o with the client that sends this request.
func (o origin) forClient(request handshake.Request) origin {
	capabilities := request.Capabilities()
	var features []string
	for _, name := range []string{"roots", "sampling", "elicitation"} {
		features = append(features, strconv.FormatBool(capabilities.Get(name).Present()))
	}
	o.era = request.Era
	o.asked = request.Version()
	o.client = shortDigest(request.Client())
	o.features = shortDigest(features...)
	o.capabilities = shortDigest(string(capabilities))
	return o
}

// A variant is a catalogue with the origin that it was learned in.
type variant struct {
	Catalogue
	origin

	kind        folderKind
	namesFolder parts  // the answers that hold the path of the folder
	earlyTools  string // the digest of the tools that the server listed first, if it then changed them

	doubted    bool // The last session saw an empty list where this has items.
	outdated   bool // A server that once gave this answer has changed by itself, so it is not lent.
	superseded bool // A later warm or restart has set it aside.
	format1    bool // It was read from a file of the first format, which knew neither client nor program.
}

// fits reports whether v could be served to a session at all, whatever the rules of borrowing say.
func (v *variant) fits(here origin, q Query) bool {
	if v.era != here.era || !v.sharesAccountAndRoots(here, q.Roots) {
		return false
	}
	if v.era == mcp.Modern {
		return v.Refusal != nil || handshake.Supports(v.Handshake, here.asked)
	}
	given := v.Handshake.Get("protocolVersion").Text()
	// A server that named an older version than it was asked for has no newer one.
	isNewestOfServer := given < v.asked && given < here.asked
	return v.asked == here.asked || given == here.asked || isNewestOfServer || q.Client.FallsBack
}

// sharesAccountAndRoots rules out what never crosses: a remote server's catalogue for another
// account, and one for roots of a client's own choice, which its text may name.
func (v *variant) sharesAccountAndRoots(here origin, roots string) bool {
	return v.account == here.account && (!isChosen(v.Roots) || v.Roots == roots || roots == AnyRoots)
}

// isChosen reports whether roots are other folders than the working folder.
func isChosen(roots string) bool { return roots != "" && roots != OwnFolder && roots != AnyRoots }

// A gap is how a variant's origin differs from a session's. The zero gap makes the variant exact.
type gap struct {
	lines       lines
	settings    []string // the hashed names of the settings that differ
	credentials []string // and those of the credentials
	distance    int      // how far apart the environments are
}

func (v *variant) gapTo(here origin, roots string) gap {
	var g gap
	switch {
	case v.project != here.project, v.Roots == OwnFolder && isChosen(roots):
		g.lines |= acrossProjects
	case v.folder != here.folder:
		g.lines |= acrossWorktrees
	}
	if v.program != "" && v.program != here.program {
		g.lines |= acrossPrograms
	}
	if v.client != "" && (v.client != here.client || v.features != here.features) {
		g.lines |= acrossClients
	}
	g.addEnvironments(v.env, here.env)
	return g
}
