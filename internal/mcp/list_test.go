package mcp_test

import (
	"fmt"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestPagesStopAtARepeatedCursorAndListNothingTwice(t *testing.T) {
	pages := mcp.Pages{List: mcp.Tools}
	var cursors []string
	for _, page := range []string{
		`{"own":1,"tools":[{"name":"a"}],"nextCursor":""}`,
		`{"tools":[{"name":"b"}],"nextCursor":"x"}`,
		`{"tools":[{"name":"b"},{"name":"c"}],"nextCursor":"x"}`,
	} {
		cursor, _ := pages.Add(jsonrpc.Value(page))
		cursors = append(cursors, string(cursor))
	}
	testkit.Equal(t, "cursors", fmt.Sprint(cursors), `["" "x" ]`)
	testkit.Equal(t, "list", string(pages.Result()), `{"own":1,"tools":[{"name":"a"},{"name":"b"},{"name":"c"}]}`)
}

func TestPagesAreLimited(t *testing.T) {
	pages := mcp.Pages{List: mcp.Resources}
	for page := 1; page <= 1000; page++ {
		if _, err := pages.Add(fmt.Appendf(nil, `{"nextCursor":"%d"}`, page)); (err != nil) != (page == 1000) {
			t.Fatalf("page %d, with more to come: %v", page, err)
		}
	}
}
