//go:build unix

package orphans

import (
	"syscall"
	"time"
)

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func signals() map[string]ending {
	return map[string]ending{
		"SIGINT":               func(s session) error { return s.preheat.Signal(syscall.SIGINT) },
		"SIGTERM":              func(s session) error { return s.preheat.Signal(syscall.SIGTERM) },
		"SIGHUP to the group":  func(s session) error { return syscall.Kill(-s.client.Pid, syscall.SIGHUP) },
		"SIGKILL to the group": func(s session) error { return syscall.Kill(-s.client.Pid, syscall.SIGKILL) },
		"SIGKILL soon after SIGINT": func(s session) error { // as Claude Code does it
			time.AfterFunc(500*time.Millisecond, func() { _ = s.preheat.Kill() })
			return s.preheat.Signal(syscall.SIGINT)
		},
	}
}
