//go:build !linux && !darwin

package install

import "errors"

// exchange would swap two files in one step, which this system has no call for.
func exchange(_, _ string) error { return errors.ErrUnsupported }
