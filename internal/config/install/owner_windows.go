package install

import (
	"io/fs"
	"os"
)

// keepOwner has nothing to do: a new file takes its folder's permissions.
func keepOwner(*os.File, fs.FileInfo) error { return nil }
