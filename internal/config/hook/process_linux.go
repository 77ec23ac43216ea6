package hook

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// argumentsOf returns what follows the program on a process's command line, or nil if that cannot be read.
func argumentsOf(pid int) []string {
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")[1:]
}

// peekPipe copies the start of a pipe's content into buffer without taking it out, and returns its length.
func peekPipe(fd int, buffer []byte) int {
	reader, writer, err := os.Pipe()
	if err != nil {
		return 0
	}
	defer reader.Close()
	_, _ = unix.Tee(fd, int(writer.Fd()), len(buffer), unix.SPLICE_F_NONBLOCK) // if it fails, there is nothing to read
	_ = writer.Close()
	count, _ := reader.Read(buffer)
	return count
}
