// Package mcphttp is what MCP adds to HTTP: its headers, and streams of server-sent events.
//
// For headers, a client starts with [Of] and a server with [Agrees]; [Tools] knows the arguments
// that are repeated in them. For events, start with [NewReader].
//
// What Of makes is always safe in a header, and always agrees with the value it was made of.
package mcphttp

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// The headers, in the form that keys an http.Header.
const (
	Session = "Mcp-Session-Id"
	Version = "Mcp-Protocol-Version"
	Method  = "Mcp-Method"
	Name    = "Mcp-Name"
	Param   = "Mcp-Param-" // and the name that a tool's schema gives
)

const encodedPrefix, encodedSuffix = "=?base64?", "?="

// Encode wraps what would not come through a header unchanged.
func Encode(s string) string {
	unsafe := func(r rune) bool { return r < ' ' || r > '~' }
	if _, looksEncoded := unwrap(s); looksEncoded || strings.ContainsFunc(s, unsafe) || strings.TrimSpace(s) != s {
		return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(s)) + encodedSuffix
	}
	return s
}

func decode(header string) (s string, ok bool) {
	if inner, encoded := unwrap(header); encoded {
		decoded, err := base64.StdEncoding.DecodeString(inner)
		return string(decoded), err == nil
	}
	return header, !strings.ContainsFunc(header, func(r rune) bool { return r > '~' })
}

func unwrap(s string) (inner string, encoded bool) {
	return strings.TrimSuffix(strings.TrimPrefix(s, encodedPrefix), encodedSuffix),
		strings.HasPrefix(s, encodedPrefix) && strings.HasSuffix(s, encodedSuffix)
}

// Of spells a string, number or boolean for a header.
func Of(value jsonrpc.Value) string {
	if value.IsString() {
		return Encode(value.Text())
	}
	if f, ok := value.Float(); ok && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
		return strconv.FormatInt(int64(f), 10) // 42.0 and 4.2e1 are integers too
	}
	return string(value)
}

// Agrees reports whether a header's values are just what value calls for: none, if it is nil.
func Agrees(sent []string, value jsonrpc.Value) bool {
	if len(sent) != 1 || value == nil {
		return len(sent) == 0 && value == nil
	}
	s, ok := decode(sent[0])
	if value.IsString() {
		return ok && value.Is(s)
	}
	return ok && jsonrpc.Valid([]byte(s)) && !jsonrpc.Value(s).IsString() && Of(jsonrpc.Value(s)) == Of(value)
}

// IsToken reports whether s can be a header's name.
func IsToken(s string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~"
	return s != "" && strings.Trim(s, allowed) == ""
}
