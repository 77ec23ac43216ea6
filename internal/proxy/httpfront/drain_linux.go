package httpfront

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// handshakes is how long connections that have begun get to arrive and be accepted.
const handshakes = 100 * time.Millisecond

// stopAccepting closes l. That resets the connections in its queue, whose peers may already have
// sent a request, so new ones are first kept out by dropping their SYN. Those peers try again
// a second later and are refused, which every proxy knows to be safe to retry.
func stopAccepting(l net.Listener) {
	defer l.Close()
	tcp, ok := l.(*net.TCPListener)
	if !ok {
		return
	}
	const flagsAt, syn, keepAll = 13, 0x02, 0xffffffff
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsAt},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},
		{Code: unix.BPF_RET | unix.BPF_K, K: keepAll},
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		err = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program)
	})
	if err == nil {
		time.Sleep(handshakes)
	}
}
