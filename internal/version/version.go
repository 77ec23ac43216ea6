// Package version says which build of preheat this is.
package version

import (
	"runtime/debug"
	"strings"
)

// release is set by the linker in a release build.
var release string

// String returns the release, else the module's version, else "dev".
func String() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(build.Main.Version, "v") {
		return build.Main.Version[1:]
	}
	return "dev"
}
