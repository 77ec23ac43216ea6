package catalog

import (
	"bytes"
	"crypto/rand"
	"os"
	"slices"

	"github.com/preheat-mcp/preheat/internal/protocol"
	"github.com/preheat-mcp/preheat/internal/wire"
)

// A file holds the variants of one entry in one folder, newest first. Its first line is a JSON
// index, which refers to the server's answers by line number. So a launch scans only the
// answers that it serves, and variants share the ones they have in common.
type file struct {
	salt     string
	variants []variant
}

const format = 1

// A variant is a catalogue with the circumstances it was learned in.
type variant struct {
	Catalogue

	era          protocol.Era
	asked        string // the protocol version that the client asked for
	capabilities string // a digest of the client's
	env          fingerprint
	doubted      bool // the last session saw an empty list where this has items
}

// readFile returns an empty file for one that is absent, damaged or of an unknown format.
func readFile(path string) file {
	data, _ := os.ReadFile(path)
	return decodeFile(data)
}

func decodeFile(data []byte) file {
	lines := bytes.Split(data, []byte("\n"))
	index := wire.Value(lines[0])
	if version, _ := index.Get("format").Int(); version != format || !wire.Valid(index) {
		return file{}
	}
	f := file{salt: index.Get("salt").Text()}
	for entry := range index.Get("variants").Items() {
		if v, whole := decodeVariant(entry, lines); whole {
			f.variants = append(f.variants, v)
		}
	}
	return f
}

func decodeVariant(entry wire.Value, lines [][]byte) (v variant, whole bool) {
	whole = true
	line := func(number wire.Value) wire.Value {
		n, ok := number.Int()
		if whole = whole && ok && n > 0 && n < int64(len(lines)) && len(lines[n]) > 0; !whole {
			return nil
		}
		return lines[n]
	}
	for name, value := range entry.Members() {
		switch name := name.Text(); name {
		case "modern":
			v.era = protocol.Modern
		case "legacy":
			v.era = protocol.Legacy
		case "asked":
			v.asked = value.Text()
		case "capabilities":
			v.capabilities = value.Text()
		case "settings":
			v.env.settings = value.Text()
		case "volatile":
			v.env.volatile = value.Text()
		case "secrets":
			v.env.secrets = value.Text()
		case "roots":
			v.Roots = value.Text()
		case "doubted":
			v.doubted = value.IsTrue()
		case "opening":
			v.Opening = line(value)
		case "refusal":
			v.Refusal = line(value)
		default:
			if list, ok := protocol.ListOf(name); ok {
				failure := value.Get("error")
				if v.Lists[list].IsError = failure != nil; failure != nil {
					value = failure
				}
				v.Lists[list].Body = line(value)
			}
		}
	}
	return v, whole
}

// sound reports whether all of the variant's answers are fit to send.
func (v *variant) sound() bool {
	fit := func(answer wire.Value) bool { return answer == nil || answer.IsObject() && wire.Valid(answer) }
	return fit(v.Opening) && fit(v.Refusal) &&
		!slices.ContainsFunc(v.Lists[:], func(a Answer) bool { return !fit(a.Body) })
}

func (f *file) ensureSalt() {
	if f.salt == "" {
		f.salt = rand.Text()
	}
}

func (f *file) encode() []byte {
	lines := [][]byte{nil}
	number := func(answer wire.Value) wire.Value {
		if answer == nil {
			return nil
		}
		n := slices.IndexFunc(lines, func(line []byte) bool { return answer.Equal(line) })
		if n < 0 {
			n, lines = len(lines), append(lines, answer)
		}
		return wire.Int(int64(n))
	}
	flag := func(set bool) wire.Value {
		if set {
			return wire.True
		}
		return nil
	}
	var entries []wire.Value
	for _, v := range f.variants {
		fields := []wire.Field{
			wire.F("legacy", flag(v.era == protocol.Legacy)), wire.F("modern", flag(v.era == protocol.Modern)),
			wire.F("asked", wire.String(v.asked)), wire.F("capabilities", wire.String(v.capabilities)),
			wire.F("settings", wire.String(v.env.settings)), wire.F("volatile", wire.String(v.env.volatile)),
			wire.F("secrets", wire.String(v.env.secrets)), wire.F("roots", wire.String(v.Roots)),
			wire.F("doubted", flag(v.doubted)), wire.F("opening", number(v.Opening)), wire.F("refusal", number(v.Refusal)),
		}
		for list := range protocol.Lists {
			place := number(v.Lists[list].Body)
			if v.Lists[list].IsError {
				place = wire.Object(wire.F("error", place))
			}
			fields = append(fields, wire.F(list.Method(), place))
		}
		entries = append(entries, wire.Object(fields...))
	}
	lines[0] = wire.Object(
		wire.F("format", wire.Int(format)), wire.F("salt", wire.String(f.salt)), wire.F("variants", wire.Array(entries...)))
	return append(bytes.Join(lines, []byte("\n")), '\n')
}
