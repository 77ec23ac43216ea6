package usage

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func readOne(t *testing.T, home state.Dir, since time.Time) Span {
	t.Helper()
	spans, err := Read(home, "", since)
	if err != nil || len(spans) != 1 {
		t.Fatalf("Read gives %d spans and %v", len(spans), err)
	}
	return spans[0]
}

func TestTimesAreRightToWithinOnePercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var exact []time.Duration
	var halves [2]Times
	for i := range 20_000 {
		d := time.Duration(math.Exp(random.NormFloat64()*2)*20_000) * time.Microsecond
		exact = append(exact, d)
		halves[i%2].Add(d)
	}
	slices.Sort(exact)
	times := halves[0]
	times.Merge(halves[1])
	for _, rank := range []int{0, 1, 10_000, 19_000, 19_998} {
		if times.At(rank) < exact[rank] || times.At(rank) > exact[rank]*101/100 {
			t.Errorf("rank %d is %v, want %v", rank, times.At(rank), exact[rank])
		}
	}
	testkit.Equal(t, "the slowest", times.At(19_999), exact[19_999])
	if times.N() != 20_000 || len(times.Counts) > 2500 {
		t.Errorf("%d times are kept as %d values", times.N(), len(times.Counts))
	}
}

func TestManyWritersLoseNothingToCompaction(t *testing.T) {
	const writers, spans, tools = 8, 30, 50 // enough to pass compactEvery twice
	home := state.Dir(t.TempDir())
	var writing sync.WaitGroup
	for range writers {
		writing.Go(func() {
			for range spans {
				span := Span{Time: time.Now(), Server: "db", Sessions: 1}
				for tool := range tools {
					span.AddCall(Call{Tool: fmt.Sprint("tool", tool), Took: time.Millisecond, Outcome: Outcome(tool % 6)})
				}
				testkit.Equal(t, "appending", Append(home, span), nil)
			}
		})
	}
	writing.Wait()
	total := readOne(t, home, time.Time{})
	testkit.Equal(t, "sessions", total.Sessions, writers*spans)
	for name, tool := range total.Tools {
		testkit.Equal(t, "calls of "+name, tool.Calls(), writers*spans)
	}
	testkit.Equal(t, "tools", len(total.Tools), tools)
}

func TestCompactingKeepsTimesAndEntriesApart(t *testing.T) {
	home := state.Dir(t.TempDir())
	now := time.Now()
	old := server.Spec{Name: "db", Command: []string{"db@1"}}
	for _, age := range []time.Duration{100 * day, 50 * day, 10 * day, 5 * time.Hour, 10 * time.Minute, 0} {
		for _, entry := range []string{old.ID(), old.ID(), "another"} {
			testkit.Equal(t, "appending", Append(home, Span{Time: now.Add(-age), Server: "db", Entry: entry, Sessions: 1}), nil)
		}
	}
	path := home.Path(folder, recordName("db"))
	testkit.Equal(t, "compacting", compact(path), nil)
	data, _ := os.ReadFile(path)
	testkit.Equal(t, "lines", strings.Count(string(data), "\n"), 10)
	for age, want := range map[time.Duration]int{365 * day: 15, 30 * day: 12, day: 9, time.Hour: 6, time.Minute: 3} {
		testkit.Equal(t, fmt.Sprint("sessions in the last ", age), readOne(t, home, now.Add(-age)).Sessions, want)
	}
	testkit.Equal(t, "sessions of one entry", OfEntry(home, old).Sessions, 10)
}

func TestARecordThatCannotBeMergedLosesItsOldest(t *testing.T) {
	home := state.Dir(t.TempDir())
	const entries = 6
	for i := range entries {
		span := Span{Time: time.Now(), Server: "db", Entry: fmt.Sprint(i, strings.Repeat("x", 500<<10)), Sessions: 1, MemoryBytes: int64(i)}
		testkit.Equal(t, "appending", Append(home, span), nil)
	}
	size := state.Size(home.Path(folder, recordName("db")))
	total := readOne(t, home, time.Time{})
	if size > maxCompacted+compactEvery || total.Sessions != 4 || total.MemoryBytes != entries-1 {
		t.Errorf("%d bytes hold %d sessions, the latest being number %d", size, total.Sessions, total.MemoryBytes)
	}
}

func TestNamesOfToolsAreBounded(t *testing.T) {
	var span Span
	span.AddCall(Call{Tool: strings.Repeat("x", maxToolName+1)})
	for i := range maxTools + 9 {
		span.AddCall(Call{Tool: fmt.Sprint(i)})
	}
	testkit.Equal(t, "names", len(span.Tools), maxTools)
	testkit.Equal(t, "other calls", span.Tool(OtherTools).Calls(), 11)
}

func TestChangesOfTools(t *testing.T) {
	home := state.Dir(t.TempDir())
	const (
		read      = `{"name":"read","inputSchema":{"type":"object","default":"a,b"}}`
		reordered = `{"inputSchema":{"default":"b,a","type":"object"},"name":"read"}`
		retyped   = `{"name":"read","inputSchema":{"type":"object","default":"a,c"}}`
		write     = `{"name":"write","description":"a to b"}`
		reworded  = `{"name":"write","description":"b to a"}`
	)
	for i, step := range []struct {
		folder, client string
		tools          []string
		want           string
	}{
		{"/a", "one", []string{read}, ""},
		{"/a", "one", []string{reordered}, ""},
		{"/b", "one", []string{write}, ""},
		{"/a", "one", []string{retyped, write}, "gained write; changed read"},
		{"/a", "two", []string{write}, "lost read"},
		{"/a", "one", []string{write, retyped}, ""},
		{"/a", "two", []string{write}, ""},
		{"/a", "two", []string{reworded}, "changed write"},
	} {
		var tools []jsonrpc.Value
		for _, tool := range step.tools {
			tools = append(tools, jsonrpc.Value(tool))
		}
		change, err := StoreList(home, server.Spec{Name: "db", Dir: step.folder}, step.client, ListOf(tools, strings.Clone))
		got := ""
		if change != nil {
			got = change.String()
		}
		if got != step.want || err != nil {
			t.Errorf("step %d: %q and %v, want %q", i, got, err, step.want)
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(`{"version":1,"time":"2030-01-02T03:04:05Z","server":"db","tools":{"a":null,"b":{"took":{"counts_us":{"5":-2}}}}}`)
	f.Add(`{"version":1,"ti`)
	f.Fuzz(func(t *testing.T, damaged string) {
		whole := Span{Version: formatVersion, Server: "db", Sessions: 7}
		whole.AddCall(Call{Tool: "version"})
		spans := decode(append([]byte(damaged), whole.line()...))
		if len(spans) == 0 || spans[len(spans)-1].Sessions != 7 {
			t.Fatalf("the span after %q is lost", damaged)
		}
		for _, span := range mergeByPeriod(spans, time.Time{}) {
			for _, tool := range span.Tools {
				tool.Took.At(0)
			}
		}
	})
}
