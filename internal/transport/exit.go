package transport

// Voluntary reports whether the process exited with 0 or was ended by SIGTERM, which a launcher
// passes on as its own status. It may be saving memory, or giving way to another instance.
func (e *ExitError) Voluntary() bool {
	const terminated = 128 + 15
	return e.Status == 0 || e.Status == terminated
}
