package state

import (
	"net"
	"os"
)

// ListenSocket listens on a private Unix socket, however long its path is. Closing the listener leaves the file.
func ListenSocket(path string) (*net.UnixListener, error) {
	short, release, err := shortPath(path)
	if err != nil {
		return nil, err
	}
	defer release()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: short})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // the short path will be gone by then
	_ = os.Chmod(path, 0o600)        // the folder is what keeps others out
	return listener, nil
}

// DialSocket connects to a Unix socket, however long its path is.
func DialSocket(path string) (*net.UnixConn, error) {
	short, release, err := shortPath(path)
	if err != nil {
		return nil, err
	}
	defer release()
	return net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: short})
}
