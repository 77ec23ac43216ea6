package proc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

func holdingsOf(pids []int) (Holdings, error) {
	var held Holdings
	for _, pid := range pids {
		folder := fmt.Sprintf("/proc/%d/fd/", pid)
		descriptors, err := os.ReadDir(folder)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && isRunning(pid) {
			return held, err
		}
		sockets := map[string]bool{}
		for _, fd := range descriptors {
			target, _ := os.Readlink(folder + fd.Name()) // It may have been closed since.
			if inode, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
				sockets[strings.TrimSuffix(inode, "]")] = true
			} else if strings.Contains(readProc(pid, "fdinfo/"+fd.Name()), " WRITE ") {
				held.Lock = true
			}
		}
		held.Port = held.Port || len(sockets) > 0 && anyListens(pid, sockets)
	}
	return held, nil
}

// anyListens looks sockets up, by their inodes, in the tables of a process's network namespace.
func anyListens(pid int, sockets map[string]bool) bool {
	const stateColumn = 3
	for _, table := range []struct {
		file        string
		listening   string
		inodeColumn int
	}{{"net/tcp", "0A", 9}, {"net/tcp6", "0A", 9}, {"net/unix", "00010000", 6}} {
		for line := range strings.Lines(readProc(pid, table.file)) {
			row := strings.Fields(line)
			if len(row) > table.inodeColumn && row[stateColumn] == table.listening && sockets[row[table.inodeColumn]] {
				return true
			}
		}
	}
	return false
}
