package proc

// FailedSilently reports whether the server has exited with an error before it wrote anything to its stdout.
// An end by a signal does not count, since that is seldom the program's own doing.
func (p *Process) FailedSilently() bool {
	select {
	case <-p.exited:
		return !p.Spoke() && p.exit.Status > 0 && p.exit.Status < 128
	default:
		return false
	}
}
