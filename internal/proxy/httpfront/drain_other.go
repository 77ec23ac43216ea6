//go:build !linux

package httpfront

import "net"

func stopAccepting(l net.Listener) { _ = l.Close() }
