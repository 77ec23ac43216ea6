package proc

import (
	"crypto/rand"
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// newPipe makes a named pipe, because a read or write on an anonymous one cannot be given a deadline.
// The server's end is an ordinary blocking handle.
func newPipe(weWrite bool) (ours, theirs *os.File, err error) {
	path := `\\.\pipe\preheat-` + rand.Text()
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, nil, err
	}
	const mode = windows.PIPE_ACCESS_DUPLEX | windows.FILE_FLAG_OVERLAPPED | windows.FILE_FLAG_FIRST_PIPE_INSTANCE
	our, err := windows.CreateNamedPipe(name, mode, windows.PIPE_REJECT_REMOTE_CLIENTS, 1, narrowPipe, narrowPipe, 0, nil)
	if err != nil {
		return nil, nil, err
	}
	access := uint32(windows.GENERIC_WRITE | windows.FILE_READ_ATTRIBUTES)
	if weWrite {
		access = windows.GENERIC_READ | windows.FILE_WRITE_ATTRIBUTES
	}
	their, err := windows.CreateFile(name, access, 0, nil, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		_ = windows.CloseHandle(our)
		return nil, nil, err
	}
	return os.NewFile(uintptr(our), path), os.NewFile(uintptr(their), path), nil
}

// peek returns how many bytes wait in a pipe, and whether its other end is open.
func peek(pipe *os.File) (waiting uint32, open bool, err error) {
	err = control(pipe, func(handle uintptr) {
		ok, _, _ := peekNamedPipe.Call(handle, 0, 0, 0, uintptr(unsafe.Pointer(&waiting)), 0)
		open = ok != 0
	})
	return waiting, open, err
}

func buffered(r *os.File) int {
	waiting, _, _ := peek(r)
	return int(waiting)
}

func hasReader(w *os.File) (bool, error) {
	_, open, err := peek(w)
	return open, err
}

// resize does nothing: a pipe's size is fixed when it is made.
func resize(*os.File, int) bool { return false }
