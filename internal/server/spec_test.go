package server_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

func TestOptionsSurviveBeingWrittenAsFlags(t *testing.T) {
	options := server.Options{
		Deadline: time.Minute, StartTimeout: time.Hour, CallTimeout: time.Second, StandIn: 28 * time.Second, Idle: time.Hour,
		Start: server.Spare, Allow: []string{"a*", "b"}, Deny: []string{"c"}, OnFailure: "--say 'it'", Required: true, Modern: true,
	}
	server, err := server.ParseRun(append(options.Args(), "--", "server", "--deadline", "1s"))
	if err != nil || !reflect.DeepEqual(server.Options, options) || len(server.Command) != 3 {
		t.Errorf("%q reads back as %+v, %v", options.Args(), server, err)
	}
}

func TestEntryCannotLiftADenial(t *testing.T) {
	options := server.Options{Allow: []string{"*"}, Deny: []string{"a"}}.Over(server.Options{Deny: []string{"*/b"}})
	if options.Permits("a") || options.Permits("x/y/b") || !options.Permits("c") {
		t.Errorf("%+v permits the wrong tools", options)
	}
}

func TestDefaultName(t *testing.T) {
	for command, want := range map[string]string{
		"npx -y @modelcontextprotocol/server-memory@1.2": "server-memory",
		"/usr/bin/python3 tools/notes.py":                "notes",
		"uvx --token hunter2hunter2 pkg":                 "uvx",
		"./bin/index.exe":                                "index",
	} {
		if got := (server.Spec{Command: strings.Fields(command)}).DefaultName(); got != want {
			t.Errorf("%s is named %q, want %q", command, got, want)
		}
	}
}
