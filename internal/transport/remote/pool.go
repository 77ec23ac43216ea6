package remote

import (
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// http1Idle is under the 5 s after which Node, uvicorn and Apache hang up on an idle connection.
	http1Idle = 4 * time.Second
	// http2Idle is under the 60 s after which load balancers tend to.
	http2Idle = 50 * time.Second
)

// A pool keeps connections for later requests. HTTP/1 gives no notice of a hang-up, and a request
// that crosses one has an unknown outcome, so its connections must not be idle for long.
//
// An http.Transport has one idle limit for both versions, and only an answer shows which one a host
// speaks. So every host starts with the long limit, and one that speaks HTTP/1 moves to the short
// one before any of its connections can have been idle for that long.
type pool struct {
	longIdle, shortIdle *http.Transport
	http1Since          sync.Map // from a host to the time.Time of its first answer over HTTP/1
}

func newPool(newTransport func() *http.Transport) *pool {
	p := &pool{longIdle: newTransport(), shortIdle: newTransport()}
	p.longIdle.IdleConnTimeout = http2Idle
	p.shortIdle.IdleConnTimeout = http1Idle
	return p
}

func (p *pool) RoundTrip(r *http.Request) (*http.Response, error) {
	// The time is the wall clock's, which goes on while the machine sleeps.
	now := time.Now().Round(0)
	known, _ := p.http1Since.Load(r.URL.Host)
	if since, isHTTP1 := known.(time.Time); isHTTP1 && now.Sub(since) > http1Idle {
		return p.shortIdle.RoundTrip(r)
	}
	response, err := p.longIdle.RoundTrip(r)
	if err == nil && response.ProtoMajor == 1 {
		p.http1Since.LoadOrStore(r.URL.Host, time.Now().Round(0))
	}
	return response, err
}

func (p *pool) CloseIdleConnections() {
	p.longIdle.CloseIdleConnections()
	p.shortIdle.CloseIdleConnections()
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 20 * time.Second}).DialContext,
		TLSHandshakeTimeout: 20 * time.Second,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 100,
		// All requests share one HTTP/2 connection. After a change of network it is silent, and
		// nothing but a ping shows that it is dead.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 10 * time.Second, WriteByteTimeout: 20 * time.Second},
	}
}
