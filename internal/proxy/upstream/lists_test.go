package upstream

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// pagedResources has the server list so many pages of one resource each.
func (s *fakeServer) pagedResources(pages int64) {
	s.script = func(m jsonrpc.Message) []jsonrpc.Message {
		if m.Method != mcp.Resources.Method() {
			return nil
		}
		page, _ := strconv.ParseInt(m.Body.Get("cursor").Text(), 10, 64)
		result := mcp.Resources.Result(fmt.Appendf(nil, `{"uri":"x:%d"}`, page))
		if page+1 < pages {
			result = result.Set(jsonrpc.String(fmt.Sprint(page+1)), "nextCursor")
		}
		return []jsonrpc.Message{jsonrpc.NewResult(m.ID, result)}
	}
}

func TestShortListIsServedWholeAndStored(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.pagedResources(3)
		s.learned("any")
		c := s.open("any", "{}")
		testkit.Equal(t, "list", string(c.request(mcp.Resources.Method(), "{}").Body), `{"resources":[{"uri":"x:0"},{"uri":"x:1"},{"uri":"x:2"}]}`)
		testkit.Equal(t, "state", c.state(), server.Starting)
	})
}

func TestLongListIsRelayedPageByPage(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.pagedResources(1e9)
		c := s.open("any", "{}")
		time.Sleep(time.Minute)
		testkit.Equal(t, "pages fetched unasked", len(s.received(mcp.Resources.Method())), shortListPages)
		testkit.Equal(t, "first page", string(c.request(mcp.Resources.Method(), "{}").Body), `{"resources":[{"uri":"x:0"}],"nextCursor":"1"}`)
		testkit.Has(t, c.request(mcp.Resources.Method(), `{"cursor":"500"}`).Body, "x:500")
		c.Close()

		c = s.open("any", "{}")
		testkit.Equal(t, "list from disk", string(c.request(mcp.Resources.Method(), "{}").Body), `{"resources":[]}`)
		c.expect(mcp.Resources.Changed())
		testkit.Has(t, c.request(mcp.Resources.Method(), "{}").Body, "x:0", "nextCursor")
	})
}

func TestOnlyARealChangeIsAnnouncedBeforeTheFirstCall(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		c := s.open("any", "{}")
		isNotice := func(m jsonrpc.Message) bool { return m.Method == mcp.Tools.Changed() }
		s.with(func() { s.tools = toolList("look", "drop") })
		s.say(jsonrpc.NewNotification(mcp.Tools.Changed(), nil))
		testkit.Equal(t, "notice of another order", c.fake.take(isNotice).Method, "")
		s.with(func() { s.tools = toolList("look") })
		s.say(jsonrpc.NewNotification(mcp.Tools.Changed(), nil))
		testkit.Equal(t, "notice of other tools", c.fake.take(isNotice).Method, mcp.Tools.Changed())
	})
}

func TestCancelledListIsNotAnswered(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		c := s.connect(Role{})
		c.postInitialize("any", "{}")
		list := c.post(mcp.Tools.Method(), "{}")
		c.notify(mcp.Cancel(list, ""))
		time.Sleep(time.Minute)
		testkit.Equal(t, "answered", c.answered(list), false)
	})
}

func TestEmptyListOfOurMakingDoesNotHideTheServersError(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.spec.Start = server.Lazy
		s.script = func(m jsonrpc.Message) []jsonrpc.Message {
			if m.Method == mcp.Resources.Method() {
				return []jsonrpc.Message{jsonrpc.NewError(m.ID, jsonrpc.CodeInternal, "the database is down", nil)}
			}
			return nil
		}
		s.learned("any")
		c := s.open("any", "{}")
		testkit.Equal(t, "list from disk", string(c.request(mcp.Resources.Method(), "{}").Body), `{"resources":[]}`)
		c.expect(mcp.Resources.Changed())
		testkit.Has(t, c.request(mcp.Resources.Method(), "{}").Body, "the database is down")

		s.learned(keeper.Name) // this client would never hear of the correction
		testkit.Has(t, s.open(keeper.Name, "{}").request(mcp.Resources.Method(), "{}").Body, "the database is down")
	})
}

func TestCleanExitDoesNotEmptyAListThatIsNotCached(t *testing.T) {
	onFakeClock(t, func(t *testing.T, s *fakeServer) {
		s.pagedResources(1e9)
		s.learned(keeper.Name)
		c := s.open(keeper.Name, "{}")
		time.Sleep(3 * time.Second)
		s.end(exit(0))
		testkit.Has(t, c.request(mcp.Resources.Method(), "{}").Body, "x:0")
	})
}
