package catalog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func (v visit) file() string { return filepath.Join("state", folder, NewStore(v.location).fileName()) }

func (v visit) read(name string) []byte {
	v.t.Helper()
	data, err := os.ReadFile(v.path(name))
	if err != nil {
		v.t.Fatal(err)
	}
	return data
}

func TestAnyDamagedByteIsAMiss(t *testing.T) {
	v := newVisit(t)
	v.learn(everything())
	whole := v.read(v.file())
	for i := range whole {
		damaged := bytes.Clone(whole)
		damaged[i] ^= 1
		if len(decodeFile(damaged).variants) > 0 {
			t.Fatalf("a file with byte %d damaged is served", i)
		}
	}
	v.write(v.file(), strings.Replace(string(whole), `"tools":[`, `"toolr":[`, 1))
	v.gets("waits")
	v.learn(offering("a"))
	v.gets("a")
}

func TestAnUnchangedAnswerIsNotWritten(t *testing.T) {
	v := newVisit(t).with("API_KEY=never-stored", "MODE=nor-this")
	v.learn(everything())
	before := v.read(v.file())
	v.learn(everything())
	testkit.Equal(t, "file", string(v.read(v.file())), string(before))
	testkit.Lacks(t, before, "never-stored", "nor-this", "MODE", "shop")
}

func TestNoiseCrowdsOutNoOtherFolderOrSetting(t *testing.T) {
	v := newVisit(t)
	v.in("blog").learn(offering("usual"))
	v.with("MODE=rare").learn(offering("rare"))
	for i := range maxVariants + 5 {
		v.with(fmt.Sprint("COMMIT=", i)).learn(offering("usual"))
	}
	testkit.Equal(t, "variants", len(decodeFile(v.read(v.file())).variants), maxVariants)
	v.with("MODE=rare").gets("rare")
	v.in("blog").gets("usual")
}

func TestAFileOfLargeVariantsIsBounded(t *testing.T) {
	v := newVisit(t)
	for i := range 2 * minVariants {
		v.with(fmt.Sprint("MODE=", i)).learn(offering(fmt.Sprint(i, strings.Repeat("x", maxFileSize/minVariants))))
	}
	testkit.Equal(t, "variants", len(decodeFile(v.read(v.file())).variants), minVariants)
}

// inFormat1 is a session of the entry whose files are in testdata/format1. They are as the first
// release wrote them, and must open in every later one.
func inFormat1(t *testing.T) visit {
	t.Helper()
	v := newVisit(t)
	v.location.Server = server.Spec{Name: "s", Command: []string{"server"}, Dir: "/project", Env: []string{"API_KEY=0123456789"}}
	if err := os.CopyFS(v.location.Home.Path(folder), os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	return v
}

func TestFormat1Opens(t *testing.T) {
	v := inFormat1(t).as(listsOnce)
	legacy := v.with("MODE=a").find()
	testkit.Equal(t, "catalogue", fmt.Sprintf("%s %s %s %v %s", legacy.Handshake, legacy.Lists[mcp.Tools].Body,
		legacy.Lists[mcp.Resources].Body, legacy.Lists[mcp.Templates].IsError, legacy.Roots),
		`{"protocolVersion":"2025-11-25"} {"tools":[{"name":"a"}]} {"resources":[{"uri":"x:y"}]} true .`)
	testkit.Has(t, v.with("MODE=a").asking(mcp.LatestModern, "{}").find().Refusal, "-32601")
	testkit.Has(t, v.with("MODE=b", "TERM=any").find().Lists[mcp.Tools].Body, `"b"`)
	v.with("MODE=c").gets("waits")
}

func TestFormat1GivesWayToWhatIsLearnedSince(t *testing.T) {
	v := inFormat1(t).as(listsOnce)
	v.with("MODE=a").learn(offering("new"))
	v.with("MODE=a").gets("new")
	testkit.Has(t, v.with("MODE=b").find().Lists[mcp.Tools].Body, `"b"`)

	upgraded := v.with("MODE=a")
	upgraded.location.Package = func() string { return "p@2.0.0" }
	upgraded.gets("waits")

	modern := v.with("MODE=a").asking(mcp.LatestModern, "{}")
	if err := NewStore(modern.location).DropRefusal(modern.query()); err != nil {
		t.Fatal(err)
	}
	testkit.Equal(t, "refusal", string(modern.find().Refusal), "")

	v.with("MODE=a").warming().learn(offering("newer"))
	v.with("MODE=b").gets("waits")
}

func TestFormat1FromAnEmptyFolderLendsOnlyWhatCanBeTakenBack(t *testing.T) {
	v := newVisit(t)
	store := func(live Catalogue) {
		const index = `{"format":1,"salt":"s","variants":[{"legacy":true,"asked":"` + mcp.LatestLegacy + `","opening":1,"tools/list":2}]}`
		name := server.Digest(v.location.Server.ID(), "", anywhereName) + ".jsonl"
		v.write("state/catalog/"+name, fmt.Sprintf("%s\n%s\n%s\n", index, live.Handshake, live.Lists[mcp.Tools].Body))
	}
	store(offering("a").instructing("No index here"))
	v.gets("waits")
	store(offering("a in /tmp/" + ScratchPrefix + "7"))
	v.gets("borrowed")
	store(offering("a"))
	v.gets("borrowed a")
	v.as(listsOnce).gets("waits")
	v.learn(offering("b"))
	v.in("blog").gets("waits")
}

func format1Sample(t testing.TB) []byte {
	t.Helper()
	files, _ := filepath.Glob("testdata/format1/*")
	sample, err := os.ReadFile(files[0])
	if err != nil {
		t.Fatal(err)
	}
	return sample
}

func TestFormat1WithADamagedListIsAMiss(t *testing.T) {
	damaged := bytes.ReplaceAll(format1Sample(t), []byte(`"tools":[`), []byte(`"toolr":[`))
	for _, v := range decodeFormat1(damaged, server.Spec{}, "") {
		testkit.Equal(t, "a handshake is served", v.Handshake != nil, false)
	}
}

func FuzzFormat1(f *testing.F) {
	f.Add(format1Sample(f))
	f.Add(bytes.ReplaceAll(format1Sample(f), []byte(`"opening":1`), []byte(`"opening":99`)))
	f.Fuzz(func(t *testing.T, data []byte) {
		read := file{variants: decodeFormat1(data, server.Spec{Env: []string{"MODE=a"}}, "")}
		for _, v := range read.variants {
			if partsWhere(&v.Catalogue, func(answer jsonrpc.Value) bool { return answer != nil && !json.Valid(answer) }) != 0 {
				t.Fatalf("a variant that cannot be served passes as sound: %+v", v)
			}
		}
		again := decodeFile(read.encode())
		isSame := func(a, b variant) bool { return sameBytes(&a.Catalogue, &b.Catalogue) && a.origin == b.origin }
		if !slices.EqualFunc(read.variants, again.variants, isSame) {
			t.Fatalf("wrote %+v and read back %+v", read.variants, again.variants)
		}
	})
}

// The checksum keeps damage out, so this has the index decoded as if a faulty release had written it.
func FuzzIndex(f *testing.F) {
	f.Add([]byte(`{"salt":"s","harmless":["a"],"variants":[{"legacy":true,"env":1,"handshake":9,"tools/list":{"error":-1}}]}` + "\n\"abc\"\n"))
	f.Fuzz(func(_ *testing.T, rest []byte) {
		for _, v := range decodeFile(slices.Concat(header(rest), []byte("\n"), rest)).variants {
			v.gapTo(origin{env: newFingerprint("", map[string]string{"A": "b"})}, OwnFolder)
		}
	})
}

// The first release wrote testdata/released, by `preheat warm --name s -- preheat mock s --full --era both` in the root folder.
func TestWhatTheFirstReleaseStoredIsServedWhole(t *testing.T) {
	v := newVisit(t).as(listsOnce)
	v.location.Server = server.Spec{Name: "s", Command: strings.Fields("preheat mock s --full --era both"), Dir: "/", Env: []string{
		"PATH=/tmp/tmp.9SV7wDhEJ3/bin", "HOME=/nonexistent", "MODE=a", "CLAUDE_CODE_CHILD_NOTES_DIR=/another", "JOB_ID=2",
	}}
	if err := os.CopyFS(v.location.Home.Path(folder), os.DirFS("testdata/released")); err != nil {
		t.Fatal(err)
	}
	for _, version := range []string{mcp.LatestLegacy, mcp.LatestModern} {
		found := v.with("API_TOKEN=made-up-0123456789").asking(version, "{}").find()
		testkit.Has(t, found.instructions(), "s_query")
		for list := range mcp.Lists {
			testkit.Equal(t, list.Method(), found.Lists[list].hasItems(list), true)
		}
		v.with("API_TOKEN=another").as(relisting).asking(version, "{}").gets("waits")
		v.as(relisting).asking(version, "{}").gets("waits")
	}
}

// BenchmarkLoad is what a catalogue adds to the launch, once for each server.
func BenchmarkLoad(b *testing.B) {
	self, _ := os.Executable()
	location := Location{Home: state.Dir(b.TempDir()), Server: server.Spec{Name: "s", Command: []string{self, "a", "b"}, Dir: b.TempDir()}}
	for i := range 60 {
		location.Server.Env = append(location.Server.Env, fmt.Sprintf("SOME_VARIABLE_%d=/some/value/%[1]d", i))
	}
	query := visit{version: mcp.LatestLegacy, capabilities: "{}"}.query()
	if err := NewStore(location).Learn(query, everything()); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		_, found := NewStore(location).Find(query)
		testkit.Equal(b, "found", found, true)
	}
}
