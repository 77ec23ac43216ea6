//go:build unix

package keeper

import (
	"context"
	"errors"
	"net"

	"golang.org/x/sys/unix"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

const passesPipes = true

// handOver passes a spare's pipes to a session, or tells it to start fresh. It returns the spare's pid.
func (k *keptProcess) handOver(c *conn) int {
	p := k.spareHandshake
	<-p.receiving
	p.mu.Lock()
	p.silent = true
	p.mu.Unlock()
	pipes, err := k.process.Release()
	if err != nil {
		awaitGone(k.process.PID())
		c.say(note{Kind: noteDone})
		return 0
	}
	defer pipes.Close() // which ends the server, unless the session has its copies
	line := append(encode(note{Kind: noteDone, PID: pipes.PID, Handover: &p.handover}).Bytes(), '\n')
	_ = c.out.Finish()
	if _, _, err := c.socket.WriteMsgUnix(line[:1], unix.UnixRights(pipes.FDs()...), nil); err == nil {
		_, _ = c.socket.Write(line[1:])
		_, _ = c.in.Peek(1) // macOS may lose descriptors that are closed before they have arrived
	}
	return pipes.PID
}

func (k *keptProcess) handedOver() bool { return errors.Is(context.Cause(k.life), proc.ErrReleased) }

// adopt takes over the process whose pipes have come over the connection.
func (c *conn) adopt(s server.Spec, pid int, out transport.Output) (transport.Link, error) {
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
