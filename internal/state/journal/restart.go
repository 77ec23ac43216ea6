package journal

import "context"

// A RestartStep is one thing to do when the user has a server restarted. The reason is for the log.
type RestartStep = func(ctx context.Context, reason string) error

// OnRestart adds a step to [Journal.Restart]. The step that restarts the server returns once
// that is ready again, or with the reason why it is not.
func (j *Journal) OnRestart(step RestartStep) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.restartSteps = append(j.restartSteps, step)
}

// Restart takes the steps in the order in which they were added, up to the first that fails.
func (j *Journal) Restart(ctx context.Context, reason string) error {
	j.mu.Lock()
	steps := j.restartSteps
	j.mu.Unlock()
	for _, step := range steps {
		err := step(ctx, reason)
		if err != nil {
			return err
		}
	}
	return nil
}
