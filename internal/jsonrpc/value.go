package jsonrpc

import (
	"bytes"
	"iter"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// A Value is one JSON value, as raw bytes with no space around it. Nil means absent.
//
// Its methods read in place and never change the receiver; those that edit return a copy
// in which all other bytes are as they were.
type Value []byte

// Values that are needed all over. They must not be changed.
var (
	Null        = Value("null")
	True        = Value("true")
	EmptyObject = Value("{}")
)

// Valid reports whether b is exactly one JSON value.
func Valid(b []byte) bool {
	end := skipValue(b, skipSpace(b, 0))
	return end != invalid && skipSpace(b, end) == len(b)
}

// String makes a JSON string. Invalid UTF-8 becomes U+FFFD.
func String(s string) Value {
	quoted, _ := jsontext.AppendQuote(make([]byte, 0, len(s)+2), s) // its only error is that replacement
	return quoted
}

// Int makes a JSON integer.
func Int(n int64) Value { return strconv.AppendInt(nil, n, 10) }

// Float makes a JSON number from a finite f.
func Float(f float64) Value { return strconv.AppendFloat(nil, f, 'f', -1, 64) }

// A Field is one member of an object that is being made.
type Field struct {
	Name  string
	Value Value
}

// F is short for a [Field].
func F(name string, value Value) Field { return Field{name, value} }

// Object makes a JSON object, leaving out the fields whose value is absent.
func Object(fields ...Field) Value {
	object := Value{'{'}
	for _, f := range fields {
		if f.Value != nil {
			object = appendMember(object, String(f.Name), f.Value)
		}
	}
	return append(object, '}')
}

func appendMember(object, name, value Value) Value {
	if len(object) > 1 {
		object = append(object, ',')
	}
	return append(append(append(object, name...), ':'), value...)
}

// Array makes a JSON array.
func Array(items ...Value) Value {
	size := 2
	for _, item := range items {
		size += len(item) + 1
	}
	array := append(make(Value, 0, size), '[')
	for i, item := range items {
		if i > 0 {
			array = append(array, ',')
		}
		array = append(array, item...)
	}
	return append(array, ']')
}

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return at(v, 0) == '{' }

// IsArray reports whether v is an array.
func (v Value) IsArray() bool { return at(v, 0) == '[' }

// IsString reports whether v is a string.
func (v Value) IsString() bool { return at(v, 0) == '"' }

// IsNumber reports whether v is a number.
func (v Value) IsNumber() bool { return at(v, 0) == '-' || isDigit(at(v, 0)) }

// IsTrue reports whether v is true.
func (v Value) IsTrue() bool { return at(v, 0) == 't' }

// Present reports whether v is neither absent nor null.
func (v Value) Present() bool { return len(v) > 0 && v[0] != 'n' }

// Equal reports whether v and w have the same bytes.
func (v Value) Equal(w Value) bool { return bytes.Equal(v, w) }

// Clone returns a copy that outlives the buffer v was read into.
func (v Value) Clone() Value { return bytes.Clone(v) }

// Text returns the string that v holds, or "" if it is no string.
func (v Value) Text() string { return string(v.text()) }

// Is reports whether v is the string s, without allocating.
func (v Value) Is(s string) bool { return v.IsString() && string(v.text()) == s }

func (v Value) text() []byte {
	if len(v) < 2 || !v.IsString() {
		return nil
	}
	if bytes.IndexByte(v, '\\') < 0 {
		return v[1 : len(v)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, v) // invalid UTF-8 becomes U+FFFD
	return text
}

// Int returns the integer that v holds.
func (v Value) Int() (int64, bool) {
	n, err := strconv.ParseInt(string(v), 10, 64)
	return n, err == nil
}

// Float returns the number that v holds.
func (v Value) Float() (float64, bool) {
	f, err := strconv.ParseFloat(string(v), 64)
	return f, err == nil
}

// Members yields an object's names, as JSON strings, and values. It yields nothing for other values.
func (v Value) Members() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) {
		if v.IsObject() {
			walk(v, 0, func(name, value span) bool { return yield(name.of(v), value.of(v)) })
		}
	}
}

// Items yields an array's items. It yields nothing for other values.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.IsArray() {
			walk(v, 0, func(_, item span) bool { return yield(item.of(v)) })
		}
	}
}

// find returns the place of a member's value. Of duplicates it takes the last, as the peers do.
func (v Value) find(name string) (place span, found bool) {
	if v.IsObject() {
		walk(v, 0, func(key, value span) bool {
			if key.of(v).Is(name) {
				place = value
				found = true
			}
			return true
		})
	}
	return place, found
}

// Get returns the value at a path of member names, or nil.
func (v Value) Get(path ...string) Value {
	_, value, _ := v.Cut(path...)
	return value
}

// Cut returns the value at a path, or nil, and all that stands before and after it.
// With them a caller can read a member and replace it in one scan.
func (v Value) Cut(path ...string) (before []byte, value Value, after []byte) {
	whole := span{0, len(v)}
	for _, name := range path {
		place, found := whole.of(v).find(name)
		if !found {
			return v, nil, nil
		}
		whole = span{whole.start + place.start, whole.start + place.end}
	}
	return v[:whole.start], whole.of(v), v[whole.end:]
}

// Set returns v with value at path, making objects on the way. A nil value deletes the member.
func (v Value) Set(value Value, path ...string) Value {
	if len(path) == 0 {
		return value
	}
	place, found := v.find(path[0])
	switch {
	case value == nil && !found:
		return v
	case value == nil && len(path) == 1:
		return v.without(path[0])
	case found:
		return slices.Concat(v[:place.start], place.of(v).Set(value, path[1:]...), v[place.end:])
	case !v.IsObject() || at(v, skipSpace(v, 1)) == '}':
		v = EmptyObject
	}
	open := v[: len(v)-1 : len(v)-1]
	return append(appendMember(open, String(path[0]), Value(nil).Set(value, path[1:]...)), '}')
}

func (v Value) without(name string) Value {
	object := append(make(Value, 0, len(v)), '{')
	for key, value := range v.Members() {
		if !key.Is(name) {
			object = appendMember(object, key, value)
		}
	}
	return append(object, '}')
}

// MarshalJSON lets a Value stand in a struct. An absent one is null.
func (v Value) MarshalJSON() ([]byte, error) {
	if len(v) == 0 {
		return Null, nil
	}
	return v, nil
}

// UnmarshalJSON keeps a copy of the raw bytes.
func (v *Value) UnmarshalJSON(raw []byte) error {
	*v = bytes.Clone(raw)
	return nil
}
