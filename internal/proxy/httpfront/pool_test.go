package httpfront

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
)

func withLegacyServer(s *fakeSession) { s.refuses = true }

func TestAPoolThatServesNobodyRestsForLegacyClients(t *testing.T) {
	withFront(t, func(r *rig) {
		first := r.pooled
		_, session := r.legacy()
		if !first.isClosed() {
			r.Fatal("the pool's servers run beside the client's")
		}
		discover := request("1", mcp.Discover, `"_meta":{`+who+`}`)
		r.modern(discover).want(http.StatusBadRequest, "--start shared")
		session.watch(server.Status{Server: "up", State: server.Ready})
		r.send(http.MethodGet, "/readyz?need=up", "").want(http.StatusOK, `"ready":["up"]`)
		if r.pooled != first {
			r.Fatal("the pool was started for a probe of a server that works")
		}

		session.watch(server.Status{Server: "up", State: server.Failed})
		r.send(http.MethodGet, "/readyz?need=up", "").want(http.StatusOK)
		second := r.pooled
		if second == first || !second.isClosed() {
			r.Fatal("the pool did not try a server that had failed, and then rest again")
		}
		r.send(http.MethodGet, "/metrics", "").want(http.StatusOK, `preheat_server_restarts_total{server="up"} 6`+"\n")

		time.Sleep(recheckAfter)
		r.modern(discover).want(http.StatusBadRequest, "--start shared")
		if r.pooled == second {
			r.Error("an old refusal was not checked again")
		}
	}, withLegacyServer)
}

func TestAPoolThatServesModernClientsKeepsRunning(t *testing.T) {
	withFront(t, func(r *rig) {
		r.legacy()
		if r.pooled.isClosed() {
			r.Error("the pool was closed")
		}
	})
}

func TestAPartialProbePassesOverBrokenServers(t *testing.T) {
	missing := func(state server.State) []server.Missing { return []server.Missing{{Server: "db", State: state}} }
	for _, c := range []struct {
		result         server.Result
		whole, partial bool
	}{
		{server.Result{Ready: []string{"fs"}}, true, true},
		{server.Result{Ready: []string{"fs"}, Missing: missing(server.Failed)}, false, true},
		{server.Result{Ready: []string{"fs"}, Missing: missing(server.Stuck)}, false, true},
		{server.Result{Ready: []string{"fs"}, Missing: missing(server.Starting)}, false, false},
		{server.Result{Missing: missing(server.Failed)}, false, false},
	} {
		whole := probe{}.passes(c.result)
		partial := probe{partial: true}.passes(c.result)
		if whole != c.whole || partial != c.partial {
			t.Errorf("%+v passes: %v, and %v when partial", c.result, whole, partial)
		}
	}
}

func TestADeclaredLengthReservesNoMemory(t *testing.T) {
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/mcp", strings.NewReader("{"))
	r.Header.Set("Content-Type", typeJSON)
	r.ContentLength = 100 << 20
	var body bytes.Buffer
	readMessage(httptest.NewRecorder(), r, &body)
	if body.Cap() > 1<<20 {
		t.Errorf("one byte took %d", body.Cap())
	}
}
