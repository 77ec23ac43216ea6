package remote

import (
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

// http1Idle is under the 5 s after which Node, uvicorn and Apache hang up on an idle connection.
const http1Idle = 4 * time.Second

// A pool keeps connections for later requests. HTTP/1 gives no notice of a hang-up, and a request
// that crosses one has an unknown outcome, so its connections are not trusted for long.
type pool struct {
	*http.Transport
	http1Answer atomic.Pointer[time.Time] // when the last response came, if that was over HTTP/1
}

func (p *pool) RoundTrip(r *http.Request) (*http.Response, error) {
	if last := p.http1Answer.Load(); last != nil && time.Since(*last) > http1Idle {
		p.CloseIdleConnections()
	}
	response, err := p.Transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	if response.ProtoMajor == 1 {
		p.http1Answer.Store(new(time.Now()))
	} else {
		p.http1Answer.Store(nil)
	}
	return response, nil
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 20 * time.Second}).DialContext,
		TLSHandshakeTimeout: 20 * time.Second,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 100,
		IdleConnTimeout:     50 * time.Second, // load balancers tend to hang up at 60
	}
}
