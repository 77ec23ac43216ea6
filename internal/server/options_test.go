package server_test

import (
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/server"
)

func parseOptions(t *testing.T, flags string) server.Options {
	t.Helper()
	s, err := server.ParseRun(append(strings.Fields(flags), "--", "true"))
	if err != nil {
		t.Fatal(err)
	}
	return s.Options
}

func TestAFlagGivenAsZeroTurnsAnOptionOff(t *testing.T) {
	base := parseOptions(t, "--call-timeout 1s --required --on-failure say --idle 1m --start-timeout 9s")
	merged := parseOptions(t, "--call-timeout 0 --required=false --on-failure= --start-timeout 0").Over(base)
	if got := strings.Join(merged.Args(), " "); got != "--idle 1m0s" {
		t.Errorf("what is left is %q, want only --idle", got)
	}
	const given = "--start-timeout=0 --call-timeout=0 --idle 1m0s --on-failure= --required=false"
	if got := strings.Join(merged.GivenArgs(), " "); got != given {
		t.Errorf("GivenArgs = %q, want %q", got, given)
	}
	if got := merged.WithDefaults().StartTimeout; got != server.Defaults().StartTimeout {
		t.Errorf("--start-timeout 0 gives %v, want the default", got)
	}
}
