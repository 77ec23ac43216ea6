package proc

import (
	"bufio"
	"bytes"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Shed unmaps the pages of this program's own file. Initialising its packages has mapped nearly
// all of it, and a relay goes on to use little. The pages stay in the page cache, where the
// system may now reclaim them first, and come back on use.
func Shed() {
	self, _ := os.Executable()
	maps, err := os.Open("/proc/self/smaps")
	if err != nil {
		return
	}
	defer maps.Close()
	var start, end uintptr
	for lines := bufio.NewScanner(maps); lines.Scan(); {
		switch line := lines.Bytes(); {
		case bytes.HasSuffix(line, []byte(" "+self)) && !bytes.Contains(line, []byte(" rw")):
			_, _ = fmt.Sscanf(string(line), "%x-%x", &start, &end)
		case (bytes.HasPrefix(line, []byte("Anonymous:")) || bytes.HasPrefix(line, []byte("Swap:"))) && !bytes.HasSuffix(line, []byte(" 0 kB")):
			start, end = 0, 0 // a loader or a debugger has written here, and that would be lost
		case bytes.HasPrefix(line, []byte("VmFlags:")) && end > start:
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
			start, end = 0, 0
		}
	}
}
