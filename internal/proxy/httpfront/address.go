package httpfront

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// An Address is where to listen.
type Address struct{ Host, Port string }

// ParseAddress reads HOST:PORT, or a port alone, which means loopback.
// Every interface is never a default: it takes 0.0.0.0 or [::].
func ParseAddress(s string) (Address, error) {
	host, port, err := net.SplitHostPort(s)
	if err != nil {
		port = s
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return Address{}, fmt.Errorf("%q is no address: give a port, such as 8931, or HOST:PORT, such as 0.0.0.0:8931", s)
	}
	if host == "" || strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	return Address{host, port}, nil
}

// IsLoopback reports whether only this machine can reach the address.
func (a Address) IsLoopback() bool { return isLoopback(a.Host) }

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}

// Listen opens the address.
func Listen(ctx context.Context, a Address) (net.Listener, error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // such a socket takes no filter, and draining needs one
	return config.Listen(ctx, "tcp", net.JoinHostPort(a.Host, a.Port))
}
