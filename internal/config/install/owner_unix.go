//go:build unix

package install

import (
	"fmt"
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

// checkUser refuses to work under sudo in another user's home folder, who could not run the scripts that root wrote there.
func checkUser() error {
	home, _ := os.UserHomeDir() // Install has made sure of it
	info, err := os.Stat(home)
	if err == nil && os.Getenv("SUDO_UID") != "" && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		return fmt.Errorf("%s belongs to another user, whose clients could not run what is installed under sudo; run install as that user", home)
	}
	return nil
}
