package httpfront

import (
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A guard keeps out strangers, and web pages that borrow a browser to reach the port.
type guard struct {
	token []byte
	names []string
}

func newGuard(token string, hosts []string) guard {
	g := guard{token: []byte(token), names: []string{"localhost"}}
	for _, host := range hosts {
		if address, err := url.Parse(host); err == nil && address.Host != "" {
			host = address.Host
		}
		g.names = append(g.names, hostname(host))
	}
	return g
}

func hostname(hostport string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: hostport}).Hostname(), "."))
}

// checkAddress lets any IP address stand in Host, since DNS rebinding needs a name.
func (g guard) checkAddress(r *http.Request) error {
	if host := hostname(r.Host); !slices.Contains(g.names, host) {
		if _, err := netip.ParseAddr(host); err != nil {
			return fmt.Errorf("the host %q is not allowed; start preheat with --allow-host to add it", host)
		}
	}
	for _, origin := range r.Header["Origin"] {
		page, err := url.Parse(origin)
		if err != nil || !slices.Contains(g.names, hostname(page.Host)) && !isLoopback(page.Hostname()) {
			return fmt.Errorf("the origin %q is not allowed; start preheat with --allow-host to add it", origin)
		}
	}
	return nil
}

func (g guard) trusts(r *http.Request) bool {
	if len(g.token) == 0 {
		return true
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), g.token) == 1
}
