package jsonrpc_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

func TestParse(t *testing.T) {
	for _, c := range []struct {
		line             string
		kind             jsonrpc.Kind
		id, method, body string
		out              string // if it differs from line
	}{
		{line: `{"jsonrpc":"2.0","id":9007199254740993,"method":"a/b","params":{"n":1e400},"x":[]}`,
			kind: jsonrpc.Request, id: "9007199254740993", method: "a/b", body: `{"n":1e400}`},
		{line: `{"result": null, "jsonrpc": "2.0", "id": "\u00e9"}`, kind: jsonrpc.Result, id: `"\u00e9"`, body: "null"},
		{line: `{"jsonrpc":"2.0","method":"a\/b"}`, kind: jsonrpc.Notification, method: "a/b"},
		{line: `{"jsonrpc":"2.0","id":null,"error":{"code":1}}`, kind: jsonrpc.Error, body: `{"code":1}`},
		{line: " [1]\r", kind: jsonrpc.Batch, body: "[1]", out: "[1]"},
		{line: `{"jsonrpc":"2.0","id":1,"result":{},"error":null}`, kind: jsonrpc.Result, id: "1", body: "{}",
			out: `{"jsonrpc":"2.0","id":1,"result":{}}`},
		{line: `{"jsonrpc":"2.0","id":1,"method":"a","Method":"b","id":2}`, kind: jsonrpc.Request, id: "2", method: "a",
			out: `{"jsonrpc":"2.0","id":2,"method":"a"}`},
	} {
		m, err := jsonrpc.Parse([]byte(c.line))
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
		`Server listening`:                            jsonrpc.ErrSyntax,
		`{"jsonrpc":"2.0","id":1,"result":NaN}`:       jsonrpc.ErrSyntax,
		`{"jsonrpc":"2.0","id":1,"result":{}} ok`:     jsonrpc.ErrSyntax,
		"{\"jsonrpc\":\"2.0\",\"method\":\"a\x01\"}":  jsonrpc.ErrSyntax,
		`{"level":"info","id":1,"method":"GET"}`:      jsonrpc.ErrEnvelope,
		`{"jsonrpc":"2.0","id":{},"method":"a"}`:      jsonrpc.ErrEnvelope,
		`{"jsonrpc":"2.0","id":null,"method":"ping"}`: jsonrpc.ErrEnvelope,
		`{"jsonrpc":"2.0","id":1}`:                    jsonrpc.ErrEnvelope,
		`{"jsonrpc":"2.0","id":1,"error":"it broke"}`: jsonrpc.ErrEnvelope,
		`[ ]`: jsonrpc.ErrEnvelope,
		`42`:  jsonrpc.ErrEnvelope,
	} {
		if _, err := jsonrpc.Parse([]byte(line)); !errors.Is(err, want) {
			t.Errorf("Parse(%q) = %v, want %v", line, err, want)
		}
	}
}

func TestABadByteBecomesTheReplacementCharacter(t *testing.T) {
	for bad, want := range map[string]string{
		"caf\xe9":              "caf\ufffd",
		"\xff\xfeé":            "\ufffd\ufffdé",
		"cut \xe8\xaa":         "cut \ufffd\ufffd",
		"\xed\xa0\x80 读\ufffd": "\ufffd\ufffd\ufffd 读\ufffd", // half a surrogate pair
	} {
		for _, padding := range []int{0, 29, 100_000} {
			for _, form := range []string{`{"jsonrpc":"2.0","id":1,"result":"%s"}`, `[{"jsonrpc":"2.0","method":"%s"}]`} {
				before := strings.Repeat("x", padding)
				var out bytes.Buffer
				err := jsonrpc.Pump(strings.NewReader(fmt.Sprintf(form, before+bad)), jsonrpc.NewWriter(&out), nil)
				if err != nil || out.String() != fmt.Sprintf(form, before+want)+"\n" {
					t.Errorf("%q after %d bytes goes out as %q, %v", bad, padding, strings.Replace(out.String(), before, "", 1), err)
				}
			}
		}
	}
}

func TestChangingIDAndBodyKeepsAllElse(t *testing.T) {
	for line, want := range map[string]string{
		`{"id": 1, "x":1.0, "result": 2, "jsonrpc":"2.0"}`: `{"id": "new", "x":1.0, "result": [], "jsonrpc":"2.0"}`,
		`{"result": 2, "x":1.0, "jsonrpc":"2.0", "id": 1}`: `{"result": [], "x":1.0, "jsonrpc":"2.0", "id": "new"}`,
		`{"jsonrpc":"2.0","id":1,"method":"m"}`:            `{"jsonrpc":"2.0","id":"new","method":"m","params":[]}`,
	} {
		m, _ := jsonrpc.Parse([]byte(line))
		m.ID = jsonrpc.String("new")
		m.Body = jsonrpc.Array()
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
		in := jsonrpc.Value(c.in)
		var value jsonrpc.Value
		if c.value != "" {
			value = jsonrpc.Value(c.value)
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
		if id, isReply := (jsonrpc.BadLine{Line: []byte(c.line)}).Salvage(); string(id) != c.id || isReply != c.isReply {
			t.Errorf("Salvage(%s) = %s, %v", c.line, id, isReply)
		}
	}
}

func pump(t rapid.TB, r io.Reader) (lines []string, bad []error) {
	t.Helper()
	err := jsonrpc.Pump(r, jsonrpc.SinkFunc(func(m jsonrpc.Message) { lines = append(lines, string(m.Bytes())) }),
		func(line jsonrpc.BadLine) { bad = append(bad, line.Err) })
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
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 9, 4060, 65490, 65536, 140000}), 1, 5).Draw(t, "sizes") {
			want = append(want, string(jsonrpc.NewResult(jsonrpc.Int(1), jsonrpc.Value(`"`+strings.Repeat("x", size)+`"`)).Bytes()))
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
	input := io.MultiReader(strings.NewReader(`{"result":"`), io.LimitReader(zeros{}, jsonrpc.MaxMessage+100_000),
		strings.NewReader(`","jsonrpc":"2.0","id":12}`+"\n"+next+"\n"))
	var got []string
	_ = jsonrpc.Pump(input, jsonrpc.SinkFunc(func(m jsonrpc.Message) { got = append(got, m.Method) }), func(line jsonrpc.BadLine) {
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
		outbox := jsonrpc.NewOutbox(w)
		var want []string
		for i := range int64(100) {
			m := jsonrpc.NewResult(jsonrpc.Int(i), jsonrpc.String(strings.Repeat("x", 50_000)))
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
			want = append(want, string(jsonrpc.NewResult(jsonrpc.Int(int64(i)), jsonrpc.String(strings.Repeat(string(rune('a'+i)), size))).Bytes()))
		}
		r, w := io.Pipe()
		outbox := jsonrpc.NewOutbox(w)
		_ = jsonrpc.Pump(strings.NewReader(strings.Join(want, "\n")), outbox, nil) // all is read before any is written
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
		"{\"jsonrpc\":\"2.0\",\"id\":\"\xff\",\"result\":{ \"a\\n\" : [ 1E5 , 0.1 , false ] , \"b\": \"caf\xe9\"}}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		if bytes.Count(line, []byte("["))+bytes.Count(line, []byte("{")) > 9000 {
			t.Skip("deeper than encoding/json goes")
		}
		got := jsonrpc.Valid(line)
		if want := json.Valid(line); got != want {
			t.Fatalf("Valid = %v, and encoding/json says %v", got, want)
		}
		m, err := jsonrpc.Parse(line)
		if err != nil {
			bad := jsonrpc.BadLine{Line: line, Err: err}
			if id, _ := bad.Salvage(); id != nil && !json.Valid(id) {
				t.Fatalf("salvaged the id %q", id)
			}
			var found bool
			_, m, found = bad.Behind()
			if !found {
				return
			}
		}
		if !utf8.Valid(m.Bytes()) {
			t.Fatalf("%q is not UTF-8", m.Bytes())
		}
		if m.Kind != jsonrpc.Batch {
			m.Body = m.Body.Set(jsonrpc.True, "a", "b")
			if !m.Body.Get("a", "b").IsTrue() || m.Body.Set(nil, "a").Get("a") != nil {
				t.Fatalf("Set and Get disagree on %s", m.Body)
			}
		}
		again, err := jsonrpc.Parse(m.Clone().Bytes())
		if err != nil || again.Kind != m.Kind || !again.ID.Equal(m.ID) || !again.Body.Equal(m.Body) {
			t.Fatalf("%s does not read back: %v", m.Bytes(), err)
		}
	})
}

// table makes an array of a megabyte of rows.
func table(row func(n int) string) jsonrpc.Value {
	var rows []jsonrpc.Value
	for size := 0; size < 1<<20; size += len(rows[len(rows)-1]) + 1 {
		rows = append(rows, jsonrpc.Value(row(len(rows))))
	}
	return jsonrpc.Array(rows...)
}

func BenchmarkParse(b *testing.B) {
	for name, body := range map[string]jsonrpc.Value{
		"100B":        jsonrpc.String(strings.Repeat("x", 60)),
		"1MB plain":   jsonrpc.String(strings.Repeat("x", 1<<20)),
		"1MB escaped": jsonrpc.String(strings.Repeat("\tif err := café(\"x\"); err != nil {\n", 1<<20/36)),
		"1MB JSON": table(func(int) string {
			return `{"id":48213,"name":"Ada","score":97.25,"active":true,"tags":["a","bc"],"parent":null}`
		}),
		"1MB varied JSON": table(func(n int) string {
			return fmt.Sprintf(`{"id":%d,"display_name":%q,"score":%g,"active":%t,"url":"https://example.com/%x"}`,
				n*n%99991, strings.Repeat("n", n*n%101%23), float64(n*n%977)/8, n*n%13 < 6, n*n*n)
		}),
		"1MB spaced JSON": table(func(int) string { return `{"id": 48213, "name": "Ada", "score": 97.25, "tags": ["a", "bc"]} ` }),
	} {
		line := jsonrpc.NewResult(jsonrpc.Int(1), body).Bytes()
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(line)))
			for b.Loop() {
				if _, err := jsonrpc.Parse(line); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
