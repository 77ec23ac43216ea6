//go:build unix

package keeper

import (
	"net"

	"golang.org/x/sys/unix"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

const passesPipes = true

// sendProcess announces a process with its descriptors. The caller still has to close its own
// copies, but not before the other side has shown that it has them: macOS may lose them otherwise.
func (c *conn) sendProcess(pipes *proc.Handover, conversation *conversation) error {
	line := append(encode(note{Kind: noteProcess, PID: pipes.PID, Conversation: conversation}).Bytes(), '\n')
	err := c.out.Finish()
	if err != nil {
		return err
	}
	_, _, err = c.socket.WriteMsgUnix(line[:1], unix.UnixRights(pipes.FDs()...), nil)
	if err != nil {
		return err
	}
	_, err = c.socket.Write(line[1:])
	return err
}

// adopt takes over the process whose descriptors have come over the connection.
func (c *conn) adopt(s server.Spec, pid int, out transport.Output) (*proc.Process, error) {
	fds := c.reader.fds
	c.reader.fds = nil
	return proc.Adopt(s, pid, fds, out)
}

// A socketReader reads a socket, and collects the descriptors that come with the bytes.
type socketReader struct {
	socket  *net.UnixConn
	control [128]byte
	fds     []int
}

func (r *socketReader) Read(b []byte) (int, error) {
	n, size, _, _, err := r.socket.ReadMsgUnix(b, r.control[:])
	if size > 0 {
		messages, _ := unix.ParseSocketControlMessage(r.control[:size])
		for _, message := range messages {
			fds, _ := unix.ParseUnixRights(&message)
			r.fds = append(r.fds, fds...)
		}
	}
	return max(n, 0), err
}

// discard closes descriptors that nobody has adopted, which would keep their server alive.
func (r *socketReader) discard() {
	for _, fd := range r.fds {
		_ = unix.Close(fd)
	}
	r.fds = nil
}
