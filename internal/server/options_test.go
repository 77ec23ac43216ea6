package server_test

import (
	"reflect"
	"slices"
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

// everyFlag gives each per-server flag a value that is not its default.
const everyFlag = "--deadline 1s --start-timeout 2s --call-timeout 3s --stand-in 4s --start auto --idle 5s " +
	"--launcher keep --watch a,b --watch c --allow d,e --deny f --on-failure say --required --modern"

func TestEveryOptionHasAFlagAndIsInherited(t *testing.T) {
	parsed := parseOptions(t, everyFlag)
	fields := reflect.ValueOf(parsed)
	for _, field := range reflect.VisibleFields(fields.Type()) {
		if field.IsExported() && fields.FieldByIndex(field.Index).IsZero() {
			t.Errorf("no flag sets Options.%s: give it a row in Options.flags, and a value in everyFlag", field.Name)
		}
	}
	inherited := server.Options{}.Over(parsed)
	if !reflect.DeepEqual(inherited, parsed) {
		t.Errorf("Over gives %+v, want %+v", inherited, parsed)
	}
	if got := strings.Join(parsed.Args(), " "); got != everyFlag {
		t.Errorf("Args = %q, want %q", got, everyFlag)
	}
}

func TestWatchTakesWholePathsAndCanBeCleared(t *testing.T) {
	base := parseOptions(t, "--watch a,b --watch c")
	if want := []string{"a,b", "c"}; !slices.Equal(base.Watch, want) {
		t.Errorf("Watch = %q, want %q", base.Watch, want)
	}
	if got := parseOptions(t, "--watch=").Over(base).Watch; got != nil {
		t.Errorf("--watch= leaves %q", got)
	}
}

func TestAnUnknownModeIsRefused(t *testing.T) {
	for _, flag := range []string{"--launcher", "--start"} {
		_, err := server.ParseRun([]string{flag, "sometimes", "--", "true"})
		if err == nil {
			t.Errorf("%s sometimes was accepted", flag)
		}
	}
}
