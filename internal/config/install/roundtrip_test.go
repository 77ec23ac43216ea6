package install

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A typist writes one config file the way some person might.
type typist struct{ *rapid.T }

func (t typist) pick(options ...string) string { return rapid.SampledFrom(options).Draw(t.T, "") }

func (t typist) some(limit int, one func(i int) string) []string {
	parts := make([]string, rapid.IntRange(0, limit).Draw(t.T, ""))
	for i := range parts {
		parts[i] = one(i)
	}
	return parts
}

func (t typist) shuffled(parts ...string) []string {
	return rapid.Permutation(slices.DeleteFunc(parts, func(s string) bool { return s == "" })).Draw(t.T, "")
}

// bracket joins parts with commas, and with whatever gap may stand around them.
func (t typist) bracket(pair string, parts []string, gaps ...string) string {
	text := pair[:1] + t.pick(gaps...)
	for i, part := range parts {
		text += part + t.pick(gaps...)
		if i < len(parts)-1 || t.pick("", ",") == "," {
			text += "," + t.pick(gaps...)
		}
	}
	return text + pair[1:]
}

func (t typist) word(spellings ...string) string {
	word := t.pick(append(spellings, "")...)
	if word != "" {
		return word
	}
	return document.Quote("w" + rapid.StringN(0, 6, -1).Draw(t.T, ""))
}

func (t typist) json() string {
	gaps := []string{"", " ", "\n", "\n\t\t", " // a, \"b\" ]\n  ", "/* , */"}
	word := func(int) string { return t.word(`"npx"`, `"a\u0026b"`, `"--"`, "8") }
	entries := t.some(3, func(i int) string {
		args := t.pick("", `"args": null`, `"args" : `+t.bracket("[]", t.some(3, word), gaps...))
		launch := []string{`"command":` + t.pick(gaps...) + word(0), args}
		if t.pick("", "", "list") != "" {
			launch = []string{`"command": ` + t.bracket("[]", append(t.some(2, word), word(0)), gaps...)}
		}
		return fmt.Sprintf(`"é %d": %s`, i, t.bracket("{}", t.shuffled(append(launch, t.pick("", `"env": {"A": "b"}`))...), gaps...))
	})
	return t.pick(gaps...) + t.bracket("{}", t.shuffled(`"mcpServers": `+t.bracket("{}", entries, gaps...), `"n": 1.0`), gaps...) + t.pick("", "\n", "// end")
}

func (t typist) toml() string {
	word := func(int) string { return t.word(`"npx"`, `'C:\x'`, "'''\nx'''", `"#"`) }
	var dotted, tables string
	t.some(3, func(i int) string {
		args := "args=" + t.bracket("[]", t.some(3, word), "", " ", "\n  ", " # ], \n")
		pairs := t.shuffled("command = "+word(0), t.pick("", args), t.pick("", "required = true"))
		name := fmt.Sprintf(`"é %d"`, i)
		switch t.pick("inline", "dotted", "table") {
		case "inline":
			dotted += name + " = {" + t.pick("", " ") + strings.Join(pairs, t.pick(",", " , ")) + t.pick("", " ") + "}\n"
		case "dotted":
			dotted += name + " . " + strings.Join(pairs, " # why\n  "+name+".") + "\n"
		default:
			tables += "[mcp_servers." + name + "]\n" + strings.Join(pairs, t.pick("\n", " \n\n\t", " # why\n")) + "\n"
		}
		return ""
	})
	return strings.TrimSuffix("[mcp_servers]\n"+dotted+tables, t.pick("", "\n"))
}

func (t typist) yaml() string {
	word := func(int) string { return t.word("npx", "é x", `'it''s'`, "-y", "8") }
	entries := t.some(3, func(i int) string {
		flow := "args: " + t.bracket("[]", t.some(3, word), "", " ", "\n        ", " # ], \n        ")
		name := fmt.Sprintf("name: é %d", i)
		if t.pick("", "flow") != "" {
			return "  - " + t.bracket("{}", t.shuffled(name, "command: "+word(0), t.pick("", flow, "args: ~")), "", " ", "\n      ")
		}
		dash := t.pick("\n    - ", "\n      -   ", " # why\n    # more\n\n    - ")
		block := "args:" + strings.Join(t.some(3, func(int) string { return dash + word(0) }), "")
		pairs := t.shuffled(name, "command: "+t.pick(word(0), "${{ secrets.A }}", "a, b"), t.pick("", flow, block, "args: null"))
		return "  - " + strings.Join(pairs, t.pick("\n    ", " # why\n    "))
	})
	return "mcpServers:\n" + strings.Join(entries, "\n") + t.pick("", "\n")
}

func (t typist) save(text string) string {
	text = strings.ReplaceAll(text, "\n", t.pick("\n", "\r\n"))
	if t.pick("", "", "UTF-16") == "" {
		return t.pick("", "\ufeff") + text
	}
	text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return text
}

// A memory is a file and its record, kept off the disk so that many cases run quickly.
type memory struct {
	file   *config.File
	record record
}

// emptyFile lies in the home folder, and lends each case its place.
const emptyFile = "empty"

func remember(text string, syntax document.Syntax, id string) (*memory, error) {
	doc, err := document.Parse([]byte(text), syntax)
	if err != nil {
		return nil, err
	}
	client, _ := config.ByID(id)
	empty, err := config.Read(filepath.Join(os.Getenv("HOME"), emptyFile), client)
	if err != nil {
		return nil, err
	}
	return &memory{empty.With(doc), newRecord()}, nil
}

func (m *memory) text() string { return string(m.file.Document.Bytes()) }

func (m *memory) change(change func(*draft)) error {
	r := Setup{}.planFile(m.file, func(d *draft) {
		d.record = m.record
		change(d)
	})
	if r.Err != nil {
		return r.Err
	}
	for path, content := range r.launchers {
		err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o700))
		if err != nil {
			return err
		}
	}
	doc, err := document.Parse(r.after, m.file.Document.Syntax)
	if err == nil {
		m.file = m.file.With(doc)
	}
	return err
}

// commands returns what each entry starts in the end, and how many do it through preheat.
func (m *memory) commands() (lines [][]string, wrapped int) {
	for _, e := range m.file.Entries {
		line := e.Argv
		if e.Shim != nil {
			line = e.Shim.Command
			wrapped++
		}
		lines = append(lines, line)
	}
	return lines, wrapped
}

func TestInstallThenUninstallGivesTheSameBytes(t *testing.T) {
	scratch(t)
	put(t, emptyFile, "")
	seed := flag.Lookup("rapid.seed")
	if seed.Value.String() == "0" {
		check(t, seed.Value.Set("1"))
	}
	for syntax, write := range []func(typist) string{document.JSON: typist.json, document.TOML: typist.toml, document.YAML: typist.yaml} {
		rapid.Check(t, func(t *rapid.T) {
			before := typist{t}.save(write(typist{t}))
			m, err := remember(before, document.Syntax(syntax), []string{"cursor", "codex", "continue"}[syntax])
			check(t, err)
			original, _ := m.commands()
			step := func(change func(*draft), wantWrapped int) string {
				err := m.change(change)
				lines, wrapped := m.commands()
				if err != nil || wrapped != wantWrapped || !slices.EqualFunc(lines, original, slices.Equal) {
					t.Fatalf("%s\nbecame\n%s\n%v", before, m.text(), err)
				}
				return m.text()
			}
			var s Setup
			first := step(s.wrapAll, len(original))
			second := step(s.wrapAll, len(original))
			if first != second {
				t.Fatalf("a second run made\n%s\nof\n%s", second, first)
			}
			s.Home = `C:\moved "here"`
			s.Options.Start = server.StartMode(typist{t}.pick("", "lazy"))
			step(s.wrapAll, len(original))

			forgotten := rapid.Bool().Draw(t, "forgotten")
			if forgotten {
				clear(m.record.Entries)
			}
			after := step(s.unwrapAll, 0)
			if !forgotten && after != before {
				t.Fatalf("%q\ncame back as\n%q", before, after)
			}
		})
	}
}

// FuzzRoundTrip checks that any file is either refused or comes back to the byte.
func FuzzRoundTrip(f *testing.F) {
	for _, c := range examples {
		f.Add(uint8(slices.Index([]string{".json", ".toml", ".yaml"}, filepath.Ext(c.name))), c.before)
	}
	f.Add(uint8(document.TOML), "[mcp_servers]\n a.command = 'C:\\x' # why\n a.required = true")
	f.Setenv("HOME", filepath.Dir(put(f, filepath.Join(f.TempDir(), emptyFile), "")))
	f.Fuzz(func(t *testing.T, syntax uint8, before string) {
		m, err := remember(before, document.Syntax(syntax%3), []string{"cursor", "codex", "goose"}[syntax%3])
		if err != nil || slices.ContainsFunc(m.file.Entries, func(e config.Entry) bool { return config.Runs(e.Argv, "run") }) {
			return
		}
		if m.change(Setup{}.wrapAll) != nil {
			return
		}
		wrapped := m.text()
		err = m.change(Setup{}.unwrapAll)
		if err != nil || m.text() != before {
			t.Fatalf("%q\nbecame\n%q\nand then\n%q, %v", before, wrapped, m.text(), err)
		}
	})
}
