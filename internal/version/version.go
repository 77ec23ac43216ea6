// Package version says which build of preheat this is.
package version

import (
	"runtime/debug"
	"strings"
	"sync"
)

// release is set by the linker in a release build.
var release string

// String returns the release, else the module's version, else "dev".
func String() string { return current() }

// current is worked out once, since reading the build information takes 10 KB each time.
var current = sync.OnceValue(read)

func read() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(build.Main.Version, "v") {
		return build.Main.Version[1:]
	}
	return "dev"
}
