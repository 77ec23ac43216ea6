package catalog

import (
	"bytes"
	"crypto/rand"
	"os"
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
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

	era          mcp.Era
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
	index := jsonrpc.Value(lines[0])
	if version, _ := index.Get("format").Int(); version != format || !jsonrpc.Valid(index) {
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

func decodeVariant(entry jsonrpc.Value, lines [][]byte) (v variant, whole bool) {
	whole = true
	line := func(number jsonrpc.Value) jsonrpc.Value {
		n, ok := number.Int()
		if whole = whole && ok && n > 0 && n < int64(len(lines)) && len(lines[n]) > 0; !whole {
			return nil
		}
		return lines[n]
	}
	for name, value := range entry.Members() {
		switch name := name.Text(); name {
		case "modern":
			v.era = mcp.Modern
		case "legacy":
			v.era = mcp.Legacy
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
			if list, ok := mcp.ListOf(name); ok {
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
	fit := func(answer jsonrpc.Value) bool { return answer == nil || answer.IsObject() && jsonrpc.Valid(answer) }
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
	number := func(answer jsonrpc.Value) jsonrpc.Value {
		if answer == nil {
			return nil
		}
		n := slices.IndexFunc(lines, func(line []byte) bool { return answer.Equal(line) })
		if n < 0 {
			n, lines = len(lines), append(lines, answer)
		}
		return jsonrpc.Int(int64(n))
	}
	flag := func(set bool) jsonrpc.Value {
		if set {
			return jsonrpc.True
		}
		return nil
	}
	var entries []jsonrpc.Value
	for _, v := range f.variants {
		fields := []jsonrpc.Field{
			jsonrpc.F("legacy", flag(v.era == mcp.Legacy)), jsonrpc.F("modern", flag(v.era == mcp.Modern)),
			jsonrpc.F("asked", jsonrpc.String(v.asked)), jsonrpc.F("capabilities", jsonrpc.String(v.capabilities)),
			jsonrpc.F("settings", jsonrpc.String(v.env.settings)), jsonrpc.F("volatile", jsonrpc.String(v.env.volatile)),
			jsonrpc.F("secrets", jsonrpc.String(v.env.secrets)), jsonrpc.F("roots", jsonrpc.String(v.Roots)),
			jsonrpc.F("doubted", flag(v.doubted)), jsonrpc.F("opening", number(v.Opening)), jsonrpc.F("refusal", number(v.Refusal)),
		}
		for list := range mcp.Lists {
			place := number(v.Lists[list].Body)
			if v.Lists[list].IsError {
				place = jsonrpc.Object(jsonrpc.F("error", place))
			}
			fields = append(fields, jsonrpc.F(list.Method(), place))
		}
		entries = append(entries, jsonrpc.Object(fields...))
	}
	lines[0] = jsonrpc.Object(
		jsonrpc.F("format", jsonrpc.Int(format)), jsonrpc.F("salt", jsonrpc.String(f.salt)), jsonrpc.F("variants", jsonrpc.Array(entries...)))
	return append(bytes.Join(lines, []byte("\n")), '\n')
}
