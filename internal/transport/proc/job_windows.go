package proc

// A JobExit is how a job ended.
type JobExit struct{ Status int }

// RunJob runs a command with our streams, and returns once it has ended.
func RunJob(argv, env []string) (JobExit, error) {
	status, err := runInForeground(argv, env)
	return JobExit{status}, err
}

// Repeat does nothing, since no process dies of a signal here.
func (JobExit) Repeat() {}
