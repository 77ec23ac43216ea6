//go:build unix

package keeper_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

func realServer(t *testing.T, name string, args ...string) []string {
	script := filepath.Join(testkit.NodeModule(t, "@modelcontextprotocol/"+name), "dist", "index.js")
	return append([]string{testkit.Program(t, "node"), script}, args...)
}

func TestRealSpareWorksInItsTakersRoots(t *testing.T) {
	e := newEntry(t, "spare")
	e.command = realServer(t, "server-filesystem", e.dir)
	visit := func() {
		s := e.open("roots")
		root := t.TempDir()
		defer s.Close()
		testkit.Eventually(t, "the server has this session's root", func() bool {
			for range s.Unread() {
				if m := s.Next(); m.Method == mcp.ListRoots {
					s.Answer(m, `{"roots":[{"uri":"file://`+root+`"}]}`)
				}
			}
			return strings.Contains(testkit.Text(s.Call("list_allowed_directories", "{}")), root)
		})
	}
	visit()
	e.kept(server.Ready)
	visit()
	equal(t, "spares taken", strings.Count(e.log(), "took the spare"), 1)
}

func TestTenSessionsShareOneRealServer(t *testing.T) {
	e := newEntry(t, "shared")
	e.command = realServer(t, "server-everything")
	var shims int64
	for i := range 10 {
		s := e.open()
		word := strings.Repeat("x", i+1)
		equal(t, "the echo", testkit.Text(s.Call("echo", `{"message":"`+word+`"}`)), "Echo: "+word)
		shims += proc.Memory(s.Cmd.Process.Pid)
	}
	kept := e.kept(server.Ready)
	equal(t, "processes", strings.Count(e.log(), "the keeper started"), 1)
	t.Logf("the server uses %s, with the keeper %s; the shims at most %s",
		text.Bytes(proc.Memory(kept.PID)), text.Bytes(proc.Memory(kept.PreheatPID)), text.Bytes(shims))
}
