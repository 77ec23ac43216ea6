package catalog

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func shelfIn(h state.Dir, env ...string) *Store {
	return NewStore(Location{Home: h, Server: server.Spec{Name: "s", Command: []string{"server"}, Dir: "/project", Env: env}})
}

func query(version, capabilities string) Query {
	return Query{Opening: handshake.NewRequest(version, jsonrpc.Value(capabilities), nil), Roots: OwnFolder}
}

func offering(version, tool string) Catalogue {
	c := Catalogue{Opening: jsonrpc.Object(jsonrpc.F("protocolVersion", jsonrpc.String(version)))}
	c.Lists[mcp.Tools].Body = mcp.Tools.Result(jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(tool))))
	return c
}

func learn(t *testing.T, s *Store, q Query, c Catalogue) {
	t.Helper()
	if err := s.Learn(q, c); err != nil {
		t.Fatal(err)
	}
}

func toolFor(s *Store, q Query) string {
	found, _ := s.Find(q)
	for _, tool := range found.Lists[mcp.Tools].Items(mcp.Tools) {
		return tool.Get("name").Text()
	}
	return "none"
}

// The file's name and content are as format 1 writes them, and must open in every later release.
func TestFormat1Opens(t *testing.T) {
	h := state.Dir(t.TempDir())
	if err := os.CopyFS(h.Path(folder), os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	s := shelfIn(h, "API_KEY=0123456789", "MODE=a")
	legacy, _ := s.Find(query(mcp.LatestLegacy, "{}"))
	testkit.Equal(t, "catalogue", fmt.Sprintf("%s %s %s %v %s", legacy.Opening, legacy.Lists[mcp.Tools].Body,
		legacy.Lists[mcp.Resources].Body, legacy.Lists[mcp.Templates].IsError, legacy.Roots),
		`{"protocolVersion":"2025-11-25"} {"tools":[{"name":"a"}]} {"resources":[{"uri":"x:y"}]} true .`)
	modern, _ := s.Find(query(mcp.LatestModern, "{}"))
	testkit.Has(t, modern.Refusal, "-32601")
	testkit.Equal(t, "the other setting's tool", toolFor(shelfIn(h, "API_KEY=0123456789", "MODE=b"), query(mcp.LatestLegacy, "{}")), "b")
}

func TestPrefersThisClientAndFallsBackToAnother(t *testing.T) {
	h := state.Dir(t.TempDir())
	plain, sampling := query("2025-06-18", "{}"), query("2025-06-18", `{"sampling":{}}`)
	learn(t, shelfIn(h), plain, offering("2025-06-18", "plain"))
	testkit.Equal(t, "before its own", toolFor(shelfIn(h), sampling), "plain")
	learn(t, shelfIn(h), sampling, offering("2025-06-18", "sampling"))
	testkit.Equal(t, "its own", toolFor(shelfIn(h), sampling), "sampling")
	testkit.Equal(t, "the first client's", toolFor(shelfIn(h), plain), "plain")
	testkit.Equal(t, "a newer client", toolFor(shelfIn(h), query("2025-11-25", "{}")), "none")
	learn(t, shelfIn(h), query("2025-11-25", "{}"), offering("2025-03-26", "old"))
	testkit.Equal(t, "a client newer than the server", toolFor(shelfIn(h), query("2025-12-31", "{}")), "old")
	testkit.Equal(t, "an older client", toolFor(shelfIn(h), query("2024-11-05", "{}")), "none")
}

func TestNoiseDoesNotCrowdOutASetting(t *testing.T) {
	h, q := state.Dir(t.TempDir()), query(mcp.LatestLegacy, "{}")
	learn(t, shelfIn(h), query(mcp.LatestModern, "{}"), Catalogue{Refusal: jsonrpc.EmptyObject})
	learn(t, shelfIn(h, "MODE=rare"), q, offering(mcp.LatestLegacy, "rare"))
	for i := range 3 * maxVariants {
		learn(t, shelfIn(h, "MODE=usual", fmt.Sprint("JOB_ID=", i)), q, offering(mcp.LatestLegacy, fmt.Sprint("usual", i)))
	}
	store := shelfIn(h)
	store.Load()
	testkit.Equal(t, "variants", len(store.sources[0].variants), maxVariants)
	testkit.Equal(t, "the rare setting", toolFor(shelfIn(h, "MODE=rare", "JOB_ID=23"), q), "rare")
	testkit.Equal(t, "the usual one", toolFor(shelfIn(h, "MODE=usual", "JOB_ID=99"), q), "usual23")
	_, refused := shelfIn(h).Find(query(mcp.LatestModern, "{}"))
	testkit.Equal(t, "the other era is kept", refused, true)
}

func TestOneIdentitysCatalogueIsNotAnothers(t *testing.T) {
	h, q, who := state.Dir(t.TempDir()), query(mcp.LatestLegacy, "{}"), "anonymous"
	signedIn := func() *Store {
		s := shelfIn(h)
		s.Identify = func() string { return who }
		return s
	}
	running := signedIn()
	testkit.Equal(t, "at first", toolFor(running, q), "none")
	who = "account"
	running.Reidentify()
	learn(t, running, q, offering(mcp.LatestLegacy, "private"))
	testkit.Equal(t, "signed in", toolFor(signedIn(), q), "private")
	who = "anonymous"
	testkit.Equal(t, "signed out", toolFor(signedIn(), q), "none")
}

func FuzzFile(f *testing.F) {
	files, _ := os.ReadDir("testdata/format1")
	seed, _ := os.ReadFile("testdata/format1/" + files[0].Name())
	f.Add(seed)
	f.Add([]byte(strings.ReplaceAll(string(seed), `"opening":1`, `"opening":99`)))
	f.Fuzz(func(t *testing.T, data []byte) {
		read := decodeFile(data)
		for _, v := range read.variants {
			if v.sound() && v.Opening != nil && !json.Valid(v.Opening) {
				t.Fatalf("a variant that cannot be served passes as sound: %+v", v)
			}
		}
		if again := decodeFile(read.encode()); len(again.variants) != len(read.variants) {
			t.Fatalf("%d variants were written and %d read back", len(read.variants), len(again.variants))
		}
	})
}
