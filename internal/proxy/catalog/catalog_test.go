package catalog

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

var (
	relisting = mcp.Client{Name: "relisting"}
	another   = mcp.Client{Name: "another"}
	listsOnce = mcp.Client{Name: "once", IgnoresListChanges: true}
)

// A visit is the circumstances of one session. Its methods return changed copies.
type visit struct {
	t            *testing.T
	root         string
	location     Location
	client       mcp.Client
	version      string
	capabilities string
	roots        string
}

// newVisit is a session in the repository "shop", which has the worktree "shop-fix". There is also a repository "blog".
func newVisit(t *testing.T) visit {
	t.Helper()
	root := resolved(t.TempDir())
	v := visit{t: t, root: root, client: relisting, version: mcp.LatestLegacy, capabilities: "{}", roots: OwnFolder}
	v.write("shop/.git/worktrees/fix/commondir", "../..")
	v.write("shop/src/main.go", "")
	v.write("shop-fix/.git", "gitdir: "+v.path("shop/.git/worktrees/fix"))
	v.write("blog/.git/HEAD", "")
	v.write("wiki/.git/HEAD", "")
	v.write(ScratchPrefix+"1/.keep", "")
	v.write("server.py", "one")
	self, _ := os.Executable()
	v.location = Location{Home: state.Dir(v.path("state")), Server: server.Spec{Name: "s", Command: []string{self, v.path("server.py")}}}
	return v.in("shop")
}

func (v visit) path(name string) string { return filepath.Join(v.root, filepath.FromSlash(name)) }

func (v visit) write(name, content string) {
	v.t.Helper()
	if err := os.MkdirAll(filepath.Dir(v.path(name)), 0o700); err != nil {
		v.t.Fatal(err)
	}
	if err := os.WriteFile(v.path(name), []byte(content), 0o600); err != nil {
		v.t.Fatal(err)
	}
}

func (v visit) in(folder string) visit {
	v.location.Server.Dir = v.path(folder)
	return v
}

func (v visit) inScratch() visit { return v.in(ScratchPrefix + "1") }

func (v visit) with(env ...string) visit {
	v.location.Server.Env = slices.Concat(v.location.Server.Env, env)
	return v
}

func (v visit) as(client mcp.Client) visit {
	v.client = client
	return v
}

func (v visit) asking(version, capabilities string) visit {
	v.version = version
	v.capabilities = capabilities
	return v
}

func (v visit) warming() visit {
	v.location.Supersedes = time.Now()
	return v
}

func (v visit) query() Query {
	info := jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(v.client.Name)))
	return Query{Handshake: handshake.NewRequest(v.version, jsonrpc.Value(v.capabilities), info), Client: v.client, Roots: v.roots}
}

func (v visit) learn(live Catalogue) { v.learnIn(NewStore(v.location), live) }

func (v visit) learnIn(store *Store, live Catalogue) {
	v.t.Helper()
	if err := store.Learn(v.query(), live); err != nil {
		v.t.Fatal(err)
	}
}

func (v visit) find() Catalogue {
	found, _ := NewStore(v.location).Find(v.query())
	return found
}

// gets checks what the session is served: "waits" for no handshake, or else the instructions
// and the names in all lists, with "borrowed" in front if they are.
func (v visit) gets(want string) {
	v.t.Helper()
	found := v.find()
	words := []string{"waits"}
	if found.Handshake != nil {
		words = strings.Fields(found.instructions())
		if found.Borrowed {
			words = slices.Insert(words, 0, "borrowed")
		}
		for list := range mcp.Lists {
			for _, item := range found.Lists[list].Items(list) {
				words = append(words, item.Get("name").Text())
			}
		}
	}
	if got := strings.Join(words, " "); got != want {
		v.t.Errorf("the session gets %q, want %q", got, want)
	}
}

func offering(tools ...string) Catalogue {
	c := Catalogue{Handshake: jsonrpc.Value(`{"protocolVersion":"` + mcp.LatestLegacy + `","capabilities":{},"serverInfo":{"version":"1"}}`)}
	return c.listing(mcp.Tools, tools...)
}

func (c Catalogue) listing(list mcp.List, names ...string) Catalogue {
	var items []jsonrpc.Value
	for _, name := range names {
		items = append(items, jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(name))))
	}
	c.Handshake = c.Handshake.Set(jsonrpc.EmptyObject, "capabilities", list.Capability())
	c.Lists[list].Body = list.Result(items...)
	return c
}

func (c Catalogue) saying(text string, path ...string) Catalogue {
	c.Handshake = c.Handshake.Set(jsonrpc.String(text), path...)
	return c
}

func (c Catalogue) instructing(text string) Catalogue { return c.saying(text, "instructions") }

func TestWhatVariesInEachSessionIsNoSetting(t *testing.T) {
	v := newVisit(t).as(listsOnce)
	v.with("TERM=a", "SOME_WINDOW_ID=1", "OTHER_PID=1", "CLAUDE_CODE_MESSAGING_TOKEN=first-token").learn(offering("a").instructing("Hi"))
	v.with("TERM=b", "SOME_WINDOW_ID=2", "OTHER_PID=2", "CLAUDE_CODE_MESSAGING_TOKEN=other-token", "X_PROJECT_DIR="+v.path("shop")).gets("Hi a")
	v.with("TENANT_ID=2").gets("waits")
}

func TestOnlyAVersionThatTheServerGaveIsPromised(t *testing.T) {
	v := newVisit(t)
	v.asking("2025-06-18", "{}").learn(offering("a").saying("2025-06-18", "protocolVersion"))
	v.asking("2025-11-25", "{}").gets("waits")
	v.asking("2025-11-25", "{}").as(mcp.Client{Name: relisting.Name, FallsBack: true}).gets("a")
	v.asking("2025-11-25", "{}").learn(offering("a").saying("2025-03-26", "protocolVersion"))
	v.asking("2025-12-31", "{}").gets("a")
	v.asking("2024-11-05", "{}").gets("waits")
}

func TestOneAccountsCatalogueIsNotAnothers(t *testing.T) {
	v := newVisit(t)
	account := "anonymous"
	v.location.Server = server.Spec{Name: "s", URL: "https://example.com/mcp", Dir: v.path("shop")}
	v.location.Identify = func() string { return account }
	running := NewStore(v.location)
	running.Load()
	for _, account = range []string{"first", "second"} {
		running.Reidentify()
		v.learnIn(running, offering("same"))
	}
	v.with("TOKEN=unseen-by-a-remote-server").gets("same")
	account = "third"
	v.gets("waits")
}

func TestRootsCountAsPartOfTheFolder(t *testing.T) {
	own := newVisit(t)
	chosen := own
	chosen.roots = Roots(jsonrpc.Value(`{"roots":[{"uri":"file:///data"}]}`), own.path("shop"))
	live := offering("a")
	live.Roots = OwnFolder
	own.learn(live)
	chosen.gets("waits")
	live = offering("b")
	live.Roots = chosen.roots
	chosen.learn(live)
	chosen.gets("b")
	own.gets("a")
}

func TestWhatTheServerHasNotSaidStays(t *testing.T) {
	v := newVisit(t)
	full := offering("a").listing(mcp.Prompts, "p")
	v.learn(full)
	before := v.find().Confirmed
	v.learn(Catalogue{Handshake: full.Handshake})
	v.gets("a p")
	testkit.Equal(t, "confirmed by a handshake alone", v.find().Confirmed, before)
}

func TestAnEmptyListMustBeSeenTwice(t *testing.T) {
	v := newVisit(t)
	v.learn(offering("a"))
	session := NewStore(v.location)
	v.learnIn(session, offering())
	v.learnIn(session, offering())
	v.gets("borrowed a")
	v.learn(offering("a"))
	v.gets("a")
	v.learn(offering())
	v.learn(offering())
	v.gets("")

	once := v.as(listsOnce).in("blog")
	once.learn(offering("a"))
	once.learn(offering())
	once.gets("waits")
}

func TestARefusalIsDroppedInEveryFolder(t *testing.T) {
	v := newVisit(t).asking(mcp.LatestModern, "{}")
	refusal := Catalogue{Refusal: mcp.NoSuchMethod(nil).Body}
	v.learn(refusal)
	v.in("blog").learn(refusal)
	testkit.Has(t, v.in("shop-fix").find().Refusal, "-32601")
	if err := NewStore(v.location).DropRefusal(v.query()); err != nil {
		t.Fatal(err)
	}
	testkit.Equal(t, "refusal", string(v.in("blog").find().Refusal), "")
}

func TestWarmSupersedesAllThatDiffers(t *testing.T) {
	v := newVisit(t)
	v.learn(offering("old"))
	v.in("blog").warming().learn(offering("old"))
	v.gets("old")
	v.in("blog").warming().learn(offering("new"))
	v.gets("waits")
	// The server changed, which says nothing against any line.
	v.in("blog").with("MODE=a").gets("borrowed new")
}

func TestBootsOfOneWarmDoNotSupersedeEachOther(t *testing.T) {
	v := newVisit(t).warming()
	v.learn(offering("a"))
	v.as(listsOnce).learn(offering("b"))
	v.gets("a")
	v.as(listsOnce).gets("b")
}

func TestRestartSupersedesByName(t *testing.T) {
	v := newVisit(t)
	for name, want := range map[string]string{"other": "a", "s": "waits", "": "waits"} {
		v.learn(offering("a"))
		v.gets("a")
		if err := Supersede(v.location.Home, name); err != nil {
			t.Fatal(err)
		}
		v.gets(want)
	}
}

func TestFindDoesNotWaitForLearn(t *testing.T) {
	v := newVisit(t)
	v.learn(offering("a"))
	store := NewStore(v.location)
	store.Load()
	store.mu.Lock() // This is what Learn holds while it waits for the disk.
	defer store.mu.Unlock()
	if err := os.RemoveAll(v.path("state")); err != nil {
		t.Fatal(err)
	}
	_, found := store.Find(v.query())
	testkit.Equal(t, "found", found, true)
}
