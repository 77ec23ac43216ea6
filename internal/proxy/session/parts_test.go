package session

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

func TestADirectoryForgetsOldAddresses(t *testing.T) {
	const perList = 1000
	d := directory{kind: mcp.Resources}
	jobs := &member{name: "jobs"}
	for list := range 20 {
		var items []jsonrpc.Value
		for i := range perList {
			items = append(items, jsonrpc.Value(fmt.Sprintf(`{"uri":"jobs://%d/%d"}`, list, i)))
		}
		d.merge([]page{{jobs, mcp.Resources.Result(items...)}}, mcp.Legacy)
	}
	if kept := len(d.routes) + len(d.recent.newer) + len(d.recent.older); kept > perList+2*recentGeneration {
		t.Errorf("%d routes are kept", kept)
	}
	if r, _ := d.lookup("jobs://18/0"); r.member != jobs {
		t.Error("an address of the list before the last has no route")
	}
}

func TestMergedInstructionsFitAndSayWhatWasGiven(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const limit = 4096
		sections := make([]section, rapid.IntRange(1, 60).Draw(t, "servers"))
		for i := range sections {
			name := fmt.Sprint("server-", i)
			letter := rapid.SampledFrom([]string{"a", "é", "😀"}).Draw(t, "letter")
			sections[i] = section{name, "## " + name + "\n", strings.Repeat(letter, rapid.IntRange(0, 5000).Draw(t, "length"))}
		}
		merged, given := mergeInstructions(sections, limit)
		if characters(merged) > limit {
			t.Fatalf("the instructions have %d characters", characters(merged))
		}
		for i, s := range sections {
			if given[i] != "" && !strings.Contains(merged, s.heading+given[i]) {
				t.Fatalf("the text of %s counts as given, and is not there", s.server)
			}
			if given[i] != s.text && !strings.Contains(merged, "did not fit") {
				t.Fatalf("the text of %s was cut without a word", s.server)
			}
		}
	})
}

// FuzzCheckTool holds that a tool is either left out, or valid JSON that needs no more mending.
func FuzzCheckTool(f *testing.F) {
	f.Add(`{"name":"a","title":null,"inputSchema":{"properties":null,"required":["a"]}}`)
	f.Add(`{"name":"a","inputSchema":{"type":"object"},"outputSchema":{"type":"array"},"_meta":null}`)
	f.Fuzz(func(t *testing.T, tool string) {
		if !jsonrpc.Valid([]byte(tool)) {
			return
		}
		checked := checkTool(jsonrpc.Value(strings.TrimSpace(tool)), mcp.Legacy)
		if checked.fault != "" {
			return
		}
		again := checkTool(checked.tool, mcp.Legacy)
		if !jsonrpc.Valid(checked.tool) || again.fault != "" || again.mended != nil {
			t.Errorf("%s became %s: %q %q", tool, checked.tool, again.fault, again.mended)
		}
	})
}

// FuzzCursor holds that whatever a client sends as a cursor, a server gets one line of valid JSON.
func FuzzCursor(f *testing.F) {
	f.Add(encodeCursor([]position{{"a", jsonrpc.String("7")}}).Text())
	f.Fuzz(func(t *testing.T, cursor string) {
		for _, p := range decodeCursor(jsonrpc.String(cursor)) {
			params := jsonrpc.Object(jsonrpc.F("cursor", p.Cursor))
			if !jsonrpc.Valid(params) || strings.ContainsAny(string(params), "\r\n") {
				t.Errorf("a server would get %q", params)
			}
		}
	})
}
