package install

import (
	"io/fs"
	"os"
)

// keepOwner has nothing to do: a new file takes its folder's permissions.
func keepOwner(*os.File, fs.FileInfo) error { return nil }

// checkUser has nothing to refuse, since a folder's owner may use the files that are made in it.
func checkUser() error { return nil }
