package httpfront

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

// bounds are the upper ends of the histograms' buckets, in seconds.
var bounds = [...]float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 25, 50, 100, 250}

type histogram struct {
	counts [len(bounds) + 1]atomic.Int64
	sum    atomic.Int64 // nanoseconds
}

func (h *histogram) observe(d time.Duration) {
	bucket, _ := slices.BinarySearch(bounds[:], d.Seconds())
	h.counts[bucket].Add(1)
	h.sum.Add(int64(d))
}

// A Meter is the [server.Meter] behind /metrics. It takes no lock.
type Meter struct {
	servers      []string
	held, called map[string]*histogram
}

// NewMeter returns a meter for the servers with these names.
func NewMeter(servers []string) *Meter {
	m := &Meter{servers: servers, held: map[string]*histogram{}, called: map[string]*histogram{}}
	for _, server := range servers {
		m.held[server] = new(histogram)
		m.called[server] = new(histogram)
	}
	return m
}

// Held notes that a call waited for its server.
func (m *Meter) Held(server string, d time.Duration) { m.held[server].observe(d) }

// Called notes that a server answered a call.
func (m *Meter) Called(server string, d time.Duration) { m.called[server].observe(d) }

func (f *Front) serveMetrics(w http.ResponseWriter) {
	meter := f.config.Meter
	pooled, pooledRestarts := f.pool.census()
	servers, restarts := f.sessions.census()
	servers = append(servers, pooled...)
	addRestarts(restarts, servers)
	type place struct {
		server string
		state  server.State
	}
	states := map[place]int{}
	for _, status := range servers {
		states[place{status.Server, status.State}]++
	}

	var p page
	p.family("preheat_server_state", "gauge", "Instances of a server in each state: one for modern requests, and one per legacy session.")
	for _, name := range meter.servers {
		for _, state := range []server.State{
			server.Idle, server.Starting, server.Ready, server.Stuck, server.Restarting, server.Failed, server.NeedsLogin, server.Stopped,
		} {
			p.sample("", name, `,state="`+string(state)+`"`, float64(states[place{name, state}]))
		}
	}
	p.family("preheat_server_ready_seconds", "gauge", "How long the latest start of the instance for modern requests took.")
	for _, status := range pooled {
		if status.ReadyIn > 0 {
			p.sample("", status.Server, "", status.ReadyIn.Seconds())
		}
	}
	p.family("preheat_server_restarts_total", "counter", "Restarts of a server, in all sessions.")
	for _, server := range meter.servers {
		p.sample("", server, "", float64(restarts[server]+pooledRestarts[server]))
	}
	p.histograms("preheat_call_held_seconds", "How long calls waited for a server that was not ready.", meter.servers, meter.held)
	p.histograms("preheat_call_duration_seconds", "How long a server took to answer a call.", meter.servers, meter.called)
	p.family("preheat_legacy_sessions", "gauge", "Open sessions of legacy clients.")
	fmt.Fprintln(&p, p.name, f.sessions.count())

	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = p.WriteTo(w)
}

func addRestarts(byServer map[string]int, servers []server.Status) {
	for _, status := range servers {
		byServer[status.Server] += status.Restarts
	}
}

// A page is Prometheus's text format. Its client library would slow down every launch of the shim.
type page struct {
	bytes.Buffer
	name string // of the current family
}

func (p *page) family(name, kind, help string) {
	p.name = name
	fmt.Fprintf(p, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func (p *page) sample(suffix, server, moreLabels string, value float64) {
	server = strings.ReplaceAll(strings.ToValidUTF8(server, "\ufffd"), `\`, `\\`)
	server = strings.ReplaceAll(strings.ReplaceAll(server, `"`, `\"`), "\n", `\n`)
	fmt.Fprintf(p, "%s%s{server=\"%s\"%s} %v\n", p.name, suffix, server, moreLabels, value)
}

func (p *page) histograms(name, help string, servers []string, byServer map[string]*histogram) {
	p.family(name, "histogram", help)
	for _, server := range servers {
		h := byServer[server]
		var total int64
		for i := range h.counts {
			bound := "+Inf"
			total += h.counts[i].Load()
			if i < len(bounds) {
				bound = fmt.Sprint(bounds[i])
			}
			p.sample("_bucket", server, `,le="`+bound+`"`, float64(total))
		}
		p.sample("_sum", server, "", time.Duration(h.sum.Load()).Seconds())
		p.sample("_count", server, "", float64(total))
	}
}
