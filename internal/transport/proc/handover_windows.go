package proc

import (
	"errors"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A Handover is a running server on its way to another owner. Windows has none.
type Handover struct{ PID int }

// Release fails, and leaves the process as it is.
func (*Process) Release() (*Handover, error) { return nil, errors.ErrUnsupported }

// Adopt fails.
func (*Handover) Adopt(server.Spec, transport.Output) (*Process, error) {
	return nil, errors.ErrUnsupported
}

// Close does nothing.
func (*Handover) Close() {}
