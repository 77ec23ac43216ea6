package testkit

import (
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/text"
)

// Equal checks a value.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// Has checks that got holds each of the parts.
func Has[T ~string | ~[]byte](t testing.TB, got T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(got), part) {
			t.Errorf("%s\nlacks %s", text.Clip(string(got), 4000), part)
		}
	}
}

// Lacks checks that got holds none of the parts.
func Lacks[T ~string | ~[]byte](t testing.TB, got T, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(string(got), part) {
			t.Errorf("%s\nholds %s", text.Clip(string(got), 4000), part)
		}
	}
}
