package keeper

import (
	"errors"
	"net"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// A socket cannot carry pipes here, so a spare is always relayed, and no other process changes hands.
const passesPipes = false

func (*conn) sendProcess(*proc.Handover, *conversation) error { return errors.ErrUnsupported }

func (*conn) adopt(server.Spec, int, transport.Output) (*proc.Process, error) {
	return nil, errors.ErrUnsupported
}

type socketReader struct{ socket *net.UnixConn }

func (r *socketReader) Read(b []byte) (int, error) { return r.socket.Read(b) }
func (*socketReader) discard()                     {}
