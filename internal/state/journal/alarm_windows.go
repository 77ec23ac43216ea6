package journal

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
)

// detachedShell returns a command that has the system's shell run a line, in a process group of its own.
func detachedShell(line string) *exec.Cmd {
	command := exec.Command(filepath.Join(cmp.Or(os.Getenv("SystemRoot"), `C:\Windows`), "System32", "cmd.exe"))
	command.SysProcAttr = &syscall.SysProcAttr{
		CmdLine:       `cmd.exe /d /v:off /s /c "` + line + `"`,
		CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP,
	}
	return command
}
