package server_test

import (
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/server"
)

func TestHeadersTakeVariablesFromTheEnvironment(t *testing.T) {
	for given, want := range map[string]string{
		"Bearer ${TOKEN}":         "Bearer new",
		"${TOKEN}:${TOKEN}":       "new:new",
		"${UNSET:-a b}${EMPTY:-}": "a b",
		"${NESTED}":               "${TOKEN}",
		"pa$$word $TOKEN ${":      "pa$$word $TOKEN ${",
		"${not a name}${TOKEN}":   "${not a name}new",
		"secret ${UNSET}":         "--header uses ${UNSET}, which is empty or not set",
		"secret ${EMPTY}":         "--header uses ${EMPTY}, which is empty or not set",
	} {
		s, err := server.ParseRun([]string{"--url", "https://example.com", "--header", "X-Key: " + given})
		if err != nil {
			t.Fatal(err)
		}
		s.Env = []string{"TOKEN=old", "TOKEN=new", "EMPTY=", "NESTED=${TOKEN}"}
		err = s.ExpandHeaders()
		got := s.Headers[0].Value
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ";")
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", given, got, want)
		}
	}
}
