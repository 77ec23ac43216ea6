package keeper

import (
	"errors"
	"net"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A socket cannot carry pipes here, so a spare is always relayed.
const passesPipes = false

func (*keptProcess) handOver(*conn) int { panic("a spare's pipes cannot be passed on Windows") }
func (*keptProcess) handedOver() bool   { return false }

func (*conn) adopt(server.Spec, int, transport.Output) (transport.Link, error) {
	return nil, errors.ErrUnsupported
}

type socketReader struct{ socket *net.UnixConn }

func (r *socketReader) Read(b []byte) (int, error) { return r.socket.Read(b) }
func (*socketReader) discard()                     {}
