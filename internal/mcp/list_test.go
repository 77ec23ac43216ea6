package mcp_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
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

func TestALongListIsGivenUpAndItsFirstPageKept(t *testing.T) {
	for name, c := range map[string]struct {
		pages   mcp.Pages
		size    int
		givenUp int
	}{
		"many pages":            {mcp.Pages{}, 0, 1000},
		"large pages":           {mcp.Pages{}, 1 << 20, 32},
		"a given page limit":    {mcp.Pages{PageLimit: 3}, 0, 3},
		"a given byte limit":    {mcp.Pages{ByteLimit: 2500}, 1000, 3},
		"a first page too many": {mcp.Pages{ByteLimit: 500}, 1000, 1},
	} {
		page := func(n int) jsonrpc.Value {
			return fmt.Appendf(nil, `{"nextCursor":"%d","padding":"%s"}`, n, strings.Repeat("x", c.size))
		}
		for n := 1; n <= c.givenUp; n++ {
			_, err := c.pages.Add(page(n))
			if errors.Is(err, mcp.ErrLongList) != (n == c.givenUp) {
				t.Fatalf("%s: page %d, with more to come: %v", name, n, err)
			}
		}
		testkit.Equal(t, name+": the first page is kept", c.pages.First().Equal(page(1)), true)
	}
}

func TestAListOfOnePageIsNeverTooLong(t *testing.T) {
	pages := mcp.Pages{List: mcp.Tools, ByteLimit: 1}
	const page = `{ "tools": [{"name":"a"}] }`
	_, err := pages.Add(jsonrpc.Value(page))
	testkit.Equal(t, "error", err, nil)
	testkit.Equal(t, "list", string(pages.Result()), page)
}

func TestTheTablesOfListsAndOfMethodsAgree(t *testing.T) {
	for list := range mcp.Lists {
		asked, isList := mcp.ListOf(list.Method())
		announced, isChange := mcp.ChangeOf(list.Changed())
		if !isList || asked != list || !isChange || !slices.Contains(announced.Group(), list) {
			t.Errorf("%s is taken for list %d, and its change for one of %v", list.Method(), asked, announced.Group())
		}
	}
}

func TestOnePrivatePageMakesTheListPrivate(t *testing.T) {
	pages := mcp.Pages{List: mcp.Tools}
	for _, page := range []string{`{"cacheScope":"public","tools":[],"nextCursor":"x"}`, `{"cacheScope":"private","tools":[]}`} {
		_, err := pages.Add(jsonrpc.Value(page))
		testkit.Equal(t, "error", err, nil)
	}
	testkit.Equal(t, "list", string(pages.Result()), `{"cacheScope":"private","tools":[]}`)
}
