//go:build !linux && !darwin

package hook

// argumentsOf cannot read another process's command line here, so the session counts as one with no flags.
func argumentsOf(int) []string { return nil }
