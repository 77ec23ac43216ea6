package proc

// Holdings are what a process tree has that a second copy of it could not have too.
type Holdings struct {
	Port bool // It listens on a TCP port or a Unix socket.
	Lock bool // It holds an exclusive lock on a file. Only Linux tells.
}

// Holds looks at a process and all that it has started. It fails if the system does not tell, as on
// Windows or for another user's process. It takes some milliseconds.
func Holds(pid int) (Holdings, error) { return holdingsOf(readProcessTable().tree(pid)) }
