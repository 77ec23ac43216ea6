//go:build !linux && !darwin

package hook

import (
	"os"
	"time"
)

// peek sees nothing on a system for which there is no shell prefix.
func peek(*os.File, time.Duration) []byte { return nil }
