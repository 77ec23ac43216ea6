//go:build unix

package install

import (
	"io/fs"
	"os"
	"syscall"
)

// keepOwner gives file the owner and group of the file that it replaces, if there is one.
func keepOwner(file *os.File, old fs.FileInfo) error {
	if old == nil {
		return nil
	}
	owner := old.Sys().(*syscall.Stat_t)
	if err := file.Chown(int(owner.Uid), int(owner.Gid)); err != nil && int(owner.Uid) != os.Geteuid() {
		return err
	}
	return nil // a group that the user is not in cannot be kept, and editors lose it too
}
