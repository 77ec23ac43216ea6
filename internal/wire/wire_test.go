package wire_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/preheat-mcp/preheat/internal/wire"
)

func TestParse(t *testing.T) {
	for _, c := range []struct {
		line             string
		kind             wire.Kind
		id, method, body string
		out              string // if it differs from line
	}{
		{line: `{"jsonrpc":"2.0","id":9007199254740993,"method":"a/b","params":{"n":1e400},"x":[]}`,
			kind: wire.Request, id: "9007199254740993", method: "a/b", body: `{"n":1e400}`},
		{line: `{"result": null, "jsonrpc": "2.0", "id": "\u00e9"}`, kind: wire.Result, id: `"\u00e9"`, body: "null"},
		{line: `{"jsonrpc":"2.0","method":"a\/b"}`, kind: wire.Notification, method: "a/b"},
		{line: `{"jsonrpc":"2.0","id":null,"error":{"code":1}}`, kind: wire.Error, body: `{"code":1}`},
		{line: " [1]\r", kind: wire.Batch, body: "[1]", out: "[1]"},
		{line: `{"jsonrpc":"2.0","id":1,"result":{},"error":null}`, kind: wire.Result, id: "1", body: "{}",
			out: `{"jsonrpc":"2.0","id":1,"result":{}}`},
		{line: `{"jsonrpc":"2.0","id":1,"method":"a","Method":"b","id":2}`, kind: wire.Request, id: "2", method: "a",
			out: `{"jsonrpc":"2.0","id":2,"method":"a"}`},
	} {
		m, err := wire.Parse([]byte(c.line))
		if err != nil || m.Kind != c.kind || string(m.ID) != c.id || m.Method != c.method || string(m.Body) != c.body {
			t.Errorf("Parse(%s) = kind %d, id %s, method %q, body %s, %v", c.line, m.Kind, m.ID, m.Method, m.Body, err)
		}
		if c.out == "" {
			c.out = c.line
		}
		if got := string(m.Clone().Bytes()); got != c.out {
			t.Errorf("%s goes out as %s", c.line, got)
		}
	}
}

func TestParseRefuses(t *testing.T) {
	for line, want := range map[string]error{
		`Server listening`:                            wire.ErrSyntax,
		`{"jsonrpc":"2.0","id":1,"result":NaN}`:       wire.ErrSyntax,
		`{"jsonrpc":"2.0","id":1,"result":{}} ok`:     wire.ErrSyntax,
		"{\"jsonrpc\":\"2.0\",\"method\":\"a\x01\"}":  wire.ErrSyntax,
		`{"level":"info","id":1,"method":"GET"}`:      wire.ErrEnvelope,
		`{"jsonrpc":"2.0","id":{},"method":"a"}`:      wire.ErrEnvelope,
		`{"jsonrpc":"2.0","id":null,"method":"ping"}`: wire.ErrEnvelope,
		`{"jsonrpc":"2.0","id":1}`:                    wire.ErrEnvelope,
		`{"jsonrpc":"2.0","id":1,"error":"it broke"}`: wire.ErrEnvelope,
		`[ ]`: wire.ErrEnvelope,
		`42`:  wire.ErrEnvelope,
	} {
		if _, err := wire.Parse([]byte(line)); !errors.Is(err, want) {
			t.Errorf("Parse(%q) = %v, want %v", line, err, want)
		}
	}
}

func TestChangingIDAndBodyKeepsAllElse(t *testing.T) {
	for line, want := range map[string]string{
		`{"id": 1, "x":1.0, "result": 2, "jsonrpc":"2.0"}`: `{"id": "new", "x":1.0, "result": [], "jsonrpc":"2.0"}`,
		`{"result": 2, "x":1.0, "jsonrpc":"2.0", "id": 1}`: `{"result": [], "x":1.0, "jsonrpc":"2.0", "id": "new"}`,
		`{"jsonrpc":"2.0","id":1,"method":"m"}`:            `{"jsonrpc":"2.0","id":"new","method":"m","params":[]}`,
	} {
		m, _ := wire.Parse([]byte(line))
		m.ID, m.Body = wire.String("new"), wire.Array()
		if got := string(m.Clone().Bytes()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSet(t *testing.T) {
	for _, c := range []struct{ in, value, path, want string }{
		{`{"a": 1.50, "b": 2}`, `3`, "b", `{"a": 1.50, "b": 3}`},
		{`{ }`, `1`, "a.b", `{"a":{"b":1}}`},
		{`{"a":7,"c":1}`, `1`, "a.b", `{"a":{"b":1},"c":1}`},
		{`{"a":{"b":1,"b":2,"c":3}}`, ``, "a.b", `{"a":{"c":3}}`},
		{`{"a":1}`, ``, "x.y", `{"a":1}`},
	} {
		in, value := wire.Value(c.in), wire.Value(nil)
		if c.value != "" {
			value = wire.Value(c.value)
		}
		if got := in.Set(value, strings.Split(c.path, ".")...); string(got) != c.want || string(in) != c.in {
			t.Errorf("%s with %s at %s = %s, want %s", in, c.value, c.path, got, c.want)
		}
	}
}

func TestSalvage(t *testing.T) {
	for _, c := range []struct {
		line, id string
		isReply  bool
	}{
		{`{"jsonrpc":"2.0","id":7,"result":{"x":NaN,"id":9}}`, "7", true},
		{`{"result":{"x":NaN},"jsonrpc":"2.0","id":"a"}`, `"a"`, true},
		{`{"result":{"x":NaN,"id":9}}`, "", false},
		{`{"id":3,"method":"m","params":{`, "3", false},
		{`id 7`, "", false},
	} {
		if id, isReply := (wire.BadLine{Line: []byte(c.line)}).Salvage(); string(id) != c.id || isReply != c.isReply {
			t.Errorf("Salvage(%s) = %s, %v", c.line, id, isReply)
		}
	}
}

func pump(t rapid.TB, r io.Reader) (lines []string, bad []error) {
	t.Helper()
	err := wire.Pump(r, wire.SinkFunc(func(m wire.Message) { lines = append(lines, string(m.Bytes())) }),
		func(line wire.BadLine) { bad = append(bad, line.Err) })
	if err != nil {
		t.Fatal(err)
	}
	return lines, bad
}

type chunked struct {
	io.Reader
	size int
}

func (c chunked) Read(p []byte) (int, error) { return c.Reader.Read(p[:min(len(p), c.size)]) }

func TestPumpIsBlindToHowInputIsCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []string
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 9, 65490, 65536, 140000}), 1, 5).Draw(t, "sizes") {
			want = append(want, string(wire.NewResult(wire.Int(1), wire.Value(`"`+strings.Repeat("x", size)+`"`)).Bytes()))
		}
		input := strings.Join(want, rapid.SampledFrom([]string{"\n", "\r\n", "\n\n"}).Draw(t, "newline"))
		got, bad := pump(t, iotest.DataErrReader(chunked{strings.NewReader(input), rapid.IntRange(100, 1024).Draw(t, "chunk")}))
		if !reflect.DeepEqual(got, want) || bad != nil {
			t.Fatalf("%d messages came out as %d, with errors %v", len(want), len(got), bad)
		}
	})
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestOversizedLineCostsOnlyItself(t *testing.T) {
	const next = `{"jsonrpc":"2.0","method":"next"}`
	input := io.MultiReader(strings.NewReader(`{"result":"`), io.LimitReader(zeros{}, wire.MaxMessage+100_000),
		strings.NewReader(`","jsonrpc":"2.0","id":12}`+"\n"+next+"\n"))
	var got []string
	_ = wire.Pump(input, wire.SinkFunc(func(m wire.Message) { got = append(got, m.Method) }), func(line wire.BadLine) {
		id, _ := line.Salvage()
		got = append(got, string(id)+" is "+line.Err.Error())
	})
	if want := []string{"12 is larger than the limit of 128 MiB for one message", "next"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestOutboxNeverWaitsAndKeepsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		outbox := wire.NewOutbox(w)
		var want []string
		for i := range int64(100) {
			m := wire.NewResult(wire.Int(i), wire.String(strings.Repeat("x", 50_000)))
			want = append(want, string(m.Bytes()))
			outbox.Send(m)
			outbox.Flush()
		}
		if backlog := outbox.Backlog(); backlog < 5_000_000 {
			t.Errorf("backlog = %d before anything was read", backlog)
		}
		go func() { w.CloseWithError(outbox.Finish()) }()
		if got, _ := pump(t, r); !reflect.DeepEqual(got, want) {
			t.Errorf("%d messages arrived, or not in order", len(got))
		}
	})
}

func TestBorrowedBodiesStayWholeBehindASlowPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var want []string
		for i, size := range []int{70_000, 400_000, 10, 100_000, 600_000, 70_000, 5_000_000, 70_000} {
			want = append(want, string(wire.NewResult(wire.Int(int64(i)), wire.String(strings.Repeat(string(rune('a'+i)), size))).Bytes()))
		}
		r, w := io.Pipe()
		outbox := wire.NewOutbox(w)
		_ = wire.Pump(strings.NewReader(strings.Join(want, "\n")), outbox, nil) // all is read before any is written
		go func() { w.CloseWithError(outbox.Finish()) }()
		if got, _ := pump(t, r); !reflect.DeepEqual(got, want) {
			t.Errorf("%d messages arrived, or not as they were sent", len(got))
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"result":{"a":[1,-2.5e+3,true,null,"\u00e9\n"],"b":{}}}`,
		`{"id":"x","method":"m","params":"` + strings.Repeat("é plain ", 12) + `\"","jsonrpc":"2.0"}`,
		"\x1b[0m{\"jsonrpc\":\"2.0\",\"method\":\"m\"}", `[{"a":01}]`, `{"a":1,}`, `"\ud800"`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		if bytes.Count(line, []byte("["))+bytes.Count(line, []byte("{")) > 9000 {
			t.Skip("deeper than encoding/json goes")
		}
		if got, want := wire.Valid(line), json.Valid(line); got != want {
			t.Fatalf("Valid = %v, and encoding/json says %v", got, want)
		}
		m, err := wire.Parse(line)
		if err != nil {
			bad := wire.BadLine{Line: line, Err: err}
			if id, _ := bad.Salvage(); id != nil && !json.Valid(id) {
				t.Fatalf("salvaged the id %q", id)
			}
			var found bool
			if _, m, found = bad.Behind(); !found {
				return
			}
		}
		if m.Kind != wire.Batch {
			m.Body = m.Body.Set(wire.True, "a", "b")
			if !m.Body.Get("a", "b").IsTrue() || m.Body.Set(nil, "a").Get("a") != nil {
				t.Fatalf("Set and Get disagree on %s", m.Body)
			}
		}
		again, err := wire.Parse(m.Clone().Bytes())
		if err != nil || again.Kind != m.Kind || !again.ID.Equal(m.ID) || !again.Body.Equal(m.Body) {
			t.Fatalf("%s does not read back: %v", m.Bytes(), err)
		}
	})
}

func BenchmarkParse(b *testing.B) {
	for name, body := range map[string]wire.Value{
		"100B":        wire.String(strings.Repeat("x", 60)),
		"1MB plain":   wire.String(strings.Repeat("x", 1<<20)),
		"1MB escaped": wire.String(strings.Repeat("\tif err := café(\"x\"); err != nil {\n", 1<<20/36)),
		"1MB JSON":    wire.Value("[" + strings.Repeat(`{"id":1234,"name":"row","ok":true},`, 1<<20/35) + "0]"),
	} {
		line := wire.NewResult(wire.Int(1), body).Bytes()
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(line)))
			for b.Loop() {
				if _, err := wire.Parse(line); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
