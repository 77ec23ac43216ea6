package hook

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

// argumentsOf returns what follows the program on a process's command line, or nil if that cannot be read.
func argumentsOf(pid int) []string {
	// The system gives the number of words, the program's path with padding, the words, and then the environment.
	const countSize = 4
	data, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(data) < countSize {
		return nil
	}
	count := int(binary.NativeEndian.Uint32(data))
	_, rest, _ := strings.Cut(string(data[countSize:]), "\x00")
	words := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	return words[1:max(min(count, len(words)), 1)]
}

// peekPipe cannot look into a pipe on macOS. Claude Code gives its servers sockets.
func peekPipe(int, []byte) int { return 0 }
