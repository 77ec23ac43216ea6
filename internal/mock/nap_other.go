//go:build !linux

package mock

import "time"

func nap(d time.Duration) { time.Sleep(d) }
