//go:build unix

package install

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner gives file the owner and group of the file that it replaces.
func keepOwner(file *os.File, old fs.FileInfo) error {
	owner := old.Sys().(*syscall.Stat_t)
	err := file.Chown(int(owner.Uid), int(owner.Gid))
	if int(owner.Uid) == os.Geteuid() {
		return nil // a group that the user is not in cannot be kept, and editors lose it too
	}
	return err
}
