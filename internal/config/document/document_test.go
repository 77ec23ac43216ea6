package document

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func parse(t testing.TB, text string, syntax Syntax) *Document {
	t.Helper()
	d, err := Parse([]byte(text), syntax)
	if err != nil {
		t.Fatalf("Parse(%q): %v", text, err)
	}
	return d
}

// outline writes a tree in one form, whatever its syntax.
func outline(n *Node) string {
	var parts []string
	switch n.Kind() {
	case Null:
		return "~"
	case List:
		for _, item := range n.Items() {
			parts = append(parts, outline(item))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case Map:
		for _, member := range n.Members() {
			parts = append(parts, member.Name+":"+outline(member))
		}
		return "{" + strings.Join(parts, " ") + "}"
	}
	return n.Text()
}

var readings = []struct {
	syntax     Syntax
	text, want string
}{
	{JSON, "", "~"},
	{JSON, "\ufeff \r\n// nothing", "~"},
	{JSON, `{"a": [1.50, true, null, "x\u0026y"]}`, "{a:[1.50 true ~ x&y]}"},
	{JSON, "/* \" */ {\"a\": \"// /*\", // ]\n \"b\": [1, /* , */ ],} // end", "{a:// /* b:[1]}"},
	{JSON, `{"a": 1, "b": 2, "a": 3}`, "{b:2 a:3}"},
	{JSON, `{"cut": "\ud83d"}`, "{cut:\ufffd}"},
	{TOML, "s = \"\"\"\n[not.a.table]\"\"\"\n[a]\nb.c = [ # ]\n 'x', [1], {d = 2}, ]\n[e]\n[a.'f.g']\nh = true", "{s:[not.a.table] a:{b:{c:[x [1] {d:2}]} f.g:{h:true}} e:{}}"},
	{TOML, "[[a]]\nb = 1\n[[a]]\n[a.c]\nd = 2", "{a:[{b:1} {c:{d:2}}]}"},
	{YAML, "é: [ü, 'it''s', \"x\"] # c\nb:\n- 007\n-\n- k: >-\n    long\n    line", "{é:[ü it's x] b:[007 ~ {k:long line}]}"},
	{YAML, "a: &x {p: 1, q: 2}\nb:\n  <<: *x\n  q: 3\nc: *x", "{a:{p:1 q:2} b:{p:1 q:3} c:{p:1 q:2}}"},
	{YAML, "a: [mcp-remote, https://h.example/mcp?team=a, --listen, :8080]", "{a:[mcp-remote https://h.example/mcp?team=a --listen :8080]}"},
	{YAML, "a: &x [*x]", "{a:[~]}"},
}

func TestEachSyntaxGivesTheSameKindOfTree(t *testing.T) {
	for _, c := range readings {
		if got := outline(parse(t, c.text, c.syntax).Root); got != c.want {
			t.Errorf("%q reads as %s, want %s", c.text, got, c.want)
		}
	}
}

func TestErrorsGiveLineAndCause(t *testing.T) {
	for _, c := range []struct {
		syntax Syntax
		text   string
		line   int
		cause  string
	}{
		{JSON, "{\n\"a\": 1\n\"b\": 2}", 3, "expecting ','"},
		{JSON, "/*\n*/ {\n\"a\": \"C:\\Users\"}", 3, "escape"},
		{JSON, "{\n\"a\": {\n\n", 2, "ends before"},
		{JSON, "\n\"mcpServers\": {}", 2, "outer braces"},
		{JSON, "{}\n/* open", 2, "follows the end"},
		{JSON, "{\n\"a\": \"caf\xe9\"}", 2, "not UTF-8"},
		{JSON, "{\x00}\x00", 1, "not UTF-8"},
		{JSON, strings.Repeat("[", 1<<20), 1, "depth"},
		{TOML, "[a]\nb = 1\nb = 2", 3, "already"},
		{TOML, "[a]\n[b]\n[a]", 3, "already"},
		{TOML, "a = 1\nb = oops", 2, ""},
		{JSON, "```json\n{}\n```", 1, "code fence"},
		{JSON, "{\n“a”: 1}", 2, "curly quotes"},
		{TOML, "a = 1\rb = 2\r", 1, "carriage returns"},
		{TOML, "a =\u00a01", 1, "no-break space"},
		{YAML, "a:\n\tb: 1", 2, "not tabs"},
		{YAML, "a:\n  - b: 1\n  - c: 1\n    d: {}\n   e: []\n", 5, "'-'"},
		{YAML, "a: 1\nb: \"open\nc: 2\n", 2, "quoted"},
		{YAML, "a: 1\nb\nc: 2\n", 2, "':'"},
		{YAML, "a: 1\nb: *nowhere\n", 2, "unknown anchor"},
		{YAML, "a: 1\nb: c: d", 2, "not allowed"},
	} {
		_, err := Parse([]byte(c.text), c.syntax)
		if got, ok := errors.AsType[*SyntaxError](err); !ok || got.Line != c.line || !strings.Contains(got.Cause, c.cause) {
			t.Errorf("%.40q: got %v, want line %d: %s", c.text, err, c.line, c.cause)
		}
	}
}

func TestAnEditKeepsTheEncoding(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		encoder := unicode.UTF16(order, unicode.UseBOM).NewEncoder()
		before, _ := encoder.String(`["🔥", "é"]`)
		want, _ := encoder.String(`["🔥", "ø"]`)
		d := parse(t, before, JSON)
		if d, err := d.Apply(d.Replace(d.Root.Items()[1], Quote("ø"))); err != nil || string(d.Bytes()) != want {
			t.Errorf("got %v, %v, want %q", d, err, want)
		}
	}
	d := parse(t, "\xff\xfe\"\x00\x00\xd8\"\x00", JSON) // half of a pair
	if _, err := d.Apply(d.Replace(d.Root, "1")); err == nil {
		t.Error("edited a file that cannot be written back as it is")
	}
}

func TestAnEditThatBreaksTheFileIsRefused(t *testing.T) {
	d := parse(t, `{"a": 1}`, JSON)
	if _, err := d.Apply(d.Replace(d.Root.Get("a"), "oops")); err == nil {
		t.Error("the result was handed back")
	}
}

func TestWhatIsSharedOrSpansLinesIsNotEditable(t *testing.T) {
	root := parse(t, "a: &x {b: [c]}\nd: *x\ne: |\n  f\ng: [!!str h]\ni: [j]", YAML).Root
	for _, path := range [][]string{{"a", "b"}, {"d", "b"}, {"e"}, {"g"}, {"i"}} {
		if got := root.Get(path...).Editable(); got != (path[0] == "i") {
			t.Errorf("%v: Editable = %v", path, got)
		}
	}
}

func TestOverlayMergesMapsAndReplacesTheRest(t *testing.T) {
	base := parse(t, `{"a": 1, "list": [1, 2], "env": {"x": 1, "y": 1}}`, JSON).Root
	top := parse(t, "list = [3]\nb = 2\n[env]\ny = 2", TOML).Root
	if got := outline(Overlay(base, top)); got != "{a:1 list:[3] b:2 env:{x:1 y:2}}" {
		t.Errorf("merged as %s", got)
	}
	if got := outline(base); got != "{a:1 list:[1 2] env:{x:1 y:1}}" {
		t.Errorf("the base became %s", got)
	}
}

func FuzzQuote(f *testing.F) {
	f.Add("a\"b\\c\n\x7f\u0085\u2028\ufeff🔥")
	f.Fuzz(func(t *testing.T, s string) {
		s = string([]rune(s))
		for syntax, form := range map[Syntax]string{JSON: `{"k": %s}`, TOML: "k = %s", YAML: "k: %s"} {
			if got := parse(t, fmt.Sprintf(form, Quote(s)), syntax).Root.Get("k").Text(); got != s {
				t.Errorf("in syntax %d, %q came back as %q", syntax, s, got)
			}
		}
	})
}

// FuzzParse checks that every string that claims to know its place does.
func FuzzParse(f *testing.F) {
	for _, c := range readings {
		f.Add(uint8(c.syntax), c.text)
	}
	f.Fuzz(func(t *testing.T, syntax uint8, text string) {
		d, err := Parse([]byte(text), Syntax(syntax%3))
		if err != nil {
			return
		}
		form := [...]string{JSON: `{"k": %s}`, TOML: "k = %s", YAML: "k: %s"}[d.Syntax]
		var walk func(*Node)
		walk = func(n *Node) {
			if n.Kind() == String && n.Editable() && (d.Syntax != YAML || d.Source(n) != n.Text()) {
				if got := parse(t, fmt.Sprintf(form, d.Literal(n)), d.Syntax).Root.Get("k").Text(); got != n.Text() {
					t.Errorf("%q is taken to be written as %s", n.Text(), d.Literal(n))
				}
			}
			if d.Syntax != YAML || n.Editable() { // aliases could make the walk endless
				for _, child := range n.childrenOf(n.Kind()) {
					walk(child)
				}
			}
		}
		walk(d.Root)
	})
}

func TestTooManyValuesAreRefused(t *testing.T) {
	for syntax, value := range map[Syntax]string{TOML: "[[a]]\n", YAML: "- a\n"} {
		if _, err := Parse([]byte(strings.Repeat(value, maxValues+1)), syntax); err == nil || !strings.Contains(err.Error(), "limit") {
			t.Errorf("%q over and over: %v", value, err)
		}
	}
}
