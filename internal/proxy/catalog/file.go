package catalog

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

const (
	format      = 2
	maxVariants = 48
	// maxFileSize bounds what a launch must read. The newest few variants stay whatever their size.
	maxFileSize = 4 << 20
	minVariants = 4
)

// A file holds all that is known of one entry.
//
// Its first line gives the format and a checksum of the rest. The second is an index, which refers
// to the server's answers by line number. So a launch scans only the answers that it serves, and
// variants share the ones that they have in common. It is read with jsonrpc's scanner, because
// encoding/json would add a noticeable part to the launch.
type file struct {
	salt     string
	evidence evidence
	variants []variant // the newest first

	// These two also rule out what files of format 1 say, which are never changed.
	superseded     time.Time // when the variants were last superseded
	refusalDropped bool      // The server has been seen to answer server/discover.
}

func (f *file) dropRefusals() {
	f.variants = slices.DeleteFunc(f.variants, func(v variant) bool { return v.Refusal != nil })
	f.refusalDropped = true
}

// encodeWithinBounds drops variants until the file is small enough, and encodes it.
func (f *file) encodeWithinBounds() []byte {
	for {
		data := f.encode()
		if len(f.variants) <= minVariants || len(f.variants) <= maxVariants && len(data) <= maxFileSize {
			return data
		}
		i := f.leastUseful()
		f.variants = slices.Delete(f.variants, i, i+1)
	}
}

// leastUseful returns the index of the oldest variant that is superseded or repeats a newer one, or else of the oldest.
// A variable that changes in every session thus crowds out no other folder or setting.
func (f *file) leastUseful() int {
	for i, old := range slices.Backward(f.variants) {
		repeats := func(newer variant) bool {
			return newer.folder == old.folder && newer.client == old.client && sameBytes(&newer.Catalogue, &old.Catalogue)
		}
		if old.superseded || slices.ContainsFunc(f.variants[:i], repeats) {
			return i
		}
	}
	return len(f.variants) - 1
}

// readFile returns an empty file for one that is absent, damaged or of an unknown format.
func readFile(path string) file {
	data, _ := os.ReadFile(path)
	return decodeFile(data)
}

func header(rest []byte) []byte {
	return fmt.Appendf(nil, `{"format":%d,"crc32":%d}`, format, crc32.ChecksumIEEE(rest))
}

// A body is the lines of a file from its index on.
type body [][]byte

// at returns the line that a number in the index refers to, or nil.
func (b body) at(number jsonrpc.Value) jsonrpc.Value {
	n, _ := number.Int()
	if n <= 0 || n >= int64(len(b)) || len(b[n]) == 0 {
		return nil
	}
	return b[n]
}

// add returns the number of the line that holds value, which it adds if need be.
func (b *body) add(value jsonrpc.Value) jsonrpc.Value {
	if value == nil {
		return nil
	}
	if bytes.IndexByte(value, '\n') >= 0 {
		value = bytes.ReplaceAll(value, []byte("\n"), []byte(" ")) // In JSON it can only be white space.
	}
	n := slices.IndexFunc(*b, func(line []byte) bool { return value.Equal(line) })
	if n < 0 {
		n = len(*b)
		*b = append(*b, value)
	}
	return jsonrpc.Int(int64(n))
}

func decodeFile(data []byte) file {
	first, rest, _ := bytes.Cut(data, []byte("\n"))
	if len(rest) == 0 || !bytes.Equal(first, header(rest)) {
		return file{}
	}
	b := body(bytes.Split(rest, []byte("\n")))
	var f file
	for name, value := range jsonrpc.Value(b[0]).Members() {
		switch name.Text() {
		case "salt":
			f.salt = value.Text()
		case "superseded":
			f.superseded = decodeTime(value)
		case "refusalDropped":
			f.refusalDropped = value.IsTrue()
		case "differed":
			f.evidence.differed = lines(decodeSet(value))
		case "agreed":
			f.evidence.agreed = lines(decodeSet(value))
		case "harmless":
			for hash := range value.Items() {
				f.evidence.harmless = append(f.evidence.harmless, hash.Text())
			}
		case "variants":
			for entry := range value.Items() {
				f.variants = append(f.variants, decodeVariant(entry, b))
			}
		}
	}
	return f
}

func (f *file) encode() []byte {
	b := body{nil}
	var variants, harmless []jsonrpc.Value
	for i := range f.variants {
		variants = append(variants, encodeVariant(&f.variants[i], &b))
	}
	for _, hash := range f.evidence.harmless {
		harmless = append(harmless, jsonrpc.String(hash))
	}
	b[0] = jsonrpc.Object(
		jsonrpc.F("salt", jsonrpc.String(f.salt)),
		jsonrpc.F("superseded", encodeTime(f.superseded)),
		jsonrpc.F("refusalDropped", encodeFlag(f.refusalDropped)),
		jsonrpc.F("differed", jsonrpc.Int(int64(f.evidence.differed))),
		jsonrpc.F("agreed", jsonrpc.Int(int64(f.evidence.agreed))),
		jsonrpc.F("harmless", jsonrpc.Array(harmless...)),
		jsonrpc.F("variants", jsonrpc.Array(variants...)),
	)
	rest := bytes.Join(append(b, nil), []byte("\n"))
	return slices.Concat(header(rest), []byte("\n"), rest)
}

// decodeVariant reads an entry of the index. It serves format 1 too, whose members are a subset of these.
func decodeVariant(entry jsonrpc.Value, b body) variant {
	var v variant
	for key, value := range entry.Members() {
		switch name := key.Text(); name {
		case "legacy":
			v.era = mcp.Legacy
		case "modern":
			v.era = mcp.Modern
		case "asked":
			v.asked = value.Text()
		case "client":
			v.client = value.Text()
		case "features":
			v.features = value.Text()
		case "capabilities":
			v.capabilities = value.Text()
		case "folder":
			v.folder = value.Text()
		case "project":
			v.project = value.Text()
		case "kind":
			v.kind = folderKind(value.Text())
		case "program":
			v.program = value.Text()
		case "account":
			v.account = value.Text()
		case "env":
			env := b.at(value).Text()
			v.env = fingerprint(env[:len(env)-len(env)%variableLength])
		case "roots":
			v.Roots = value.Text()
		case "confirmed":
			v.Confirmed = decodeTime(value)
		case "namesFolder":
			v.namesFolder = parts(decodeSet(value))
		case "earlyTools":
			v.earlyTools = value.Text()
		case "doubted":
			v.doubted = value.IsTrue()
		case "outdated":
			v.outdated = value.IsTrue()
		case "superseded":
			v.superseded = value.IsTrue()
		case "handshake", "opening":
			v.Handshake = b.at(value)
		case "refusal":
			v.Refusal = b.at(value)
		default:
			if list, isList := mcp.ListOf(name); isList {
				v.Lists[list] = decodeAnswer(value, b)
			}
		}
	}
	return v
}

func encodeVariant(v *variant, b *body) jsonrpc.Value {
	fields := []jsonrpc.Field{
		jsonrpc.F("legacy", encodeFlag(v.era == mcp.Legacy)),
		jsonrpc.F("modern", encodeFlag(v.era == mcp.Modern)),
		jsonrpc.F("asked", jsonrpc.String(v.asked)),
		jsonrpc.F("client", jsonrpc.String(v.client)),
		jsonrpc.F("features", jsonrpc.String(v.features)),
		jsonrpc.F("capabilities", jsonrpc.String(v.capabilities)),
		jsonrpc.F("folder", jsonrpc.String(v.folder)),
		jsonrpc.F("project", jsonrpc.String(v.project)),
		jsonrpc.F("kind", jsonrpc.String(string(v.kind))),
		jsonrpc.F("program", jsonrpc.String(v.program)),
		jsonrpc.F("account", jsonrpc.String(v.account)),
		jsonrpc.F("env", b.add(jsonrpc.String(string(v.env)))),
		jsonrpc.F("roots", jsonrpc.String(v.Roots)),
		jsonrpc.F("confirmed", encodeTime(v.Confirmed)),
		jsonrpc.F("namesFolder", jsonrpc.Int(int64(v.namesFolder))),
		jsonrpc.F("earlyTools", jsonrpc.String(v.earlyTools)),
		jsonrpc.F("doubted", encodeFlag(v.doubted)),
		jsonrpc.F("outdated", encodeFlag(v.outdated)),
		jsonrpc.F("superseded", encodeFlag(v.superseded)),
		jsonrpc.F("handshake", b.add(v.Handshake)),
		jsonrpc.F("refusal", b.add(v.Refusal)),
	}
	for list := range mcp.Lists {
		place := b.add(v.Lists[list].Body)
		if v.Lists[list].IsError {
			place = jsonrpc.Object(jsonrpc.F("error", place))
		}
		fields = append(fields, jsonrpc.F(list.Method(), place))
	}
	return jsonrpc.Object(fields...)
}

func decodeAnswer(place jsonrpc.Value, b body) Answer {
	if failure := b.at(place.Get("error")); failure != nil {
		return Answer{Body: failure, IsError: true}
	}
	return Answer{Body: b.at(place)}
}

func decodeSet(value jsonrpc.Value) uint8 {
	n, _ := value.Int()
	return uint8(n)
}

func encodeFlag(set bool) jsonrpc.Value {
	if !set {
		return nil
	}
	return jsonrpc.True
}

func decodeTime(value jsonrpc.Value) time.Time {
	t, _ := time.Parse(time.RFC3339Nano, value.Text()) // The zero time stands for none.
	return t
}

func encodeTime(t time.Time) jsonrpc.Value {
	if t.IsZero() {
		return nil
	}
	return jsonrpc.String(t.UTC().Format(time.RFC3339Nano))
}
