package launcher

import (
	_ "embed"
	"io"
	"os"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
)

// flushScript makes Node write its compile cache while it runs.
//
//go:embed flush.cjs
var flushScript string

// useCompileCache lets Node reuse the code that it compiled in an earlier run, unless the user has decided on that.
//
// Node writes the cache when it exits by itself, which a server never does if its client kills it or
// if it ignores the end of its input. So a plain Node script is also given [flushScript].
func (v *invocation) useCompileCache(s *server.Spec, nodeVersion string) {
	decided := v.env.get("NODE_COMPILE_CACHE") != "" || v.env.get("NODE_DISABLE_COMPILE_CACHE") != ""
	if decided || compareVersions(nodeVersion, "22.1") < 0 {
		return
	}
	cache, err := v.store.compileCache()
	if err != nil {
		return
	}
	s.Env = append(s.Env, "NODE_COMPILE_CACHE="+cache)
	if !isPlainNodeScript(s.Command[0]) {
		return
	}
	script, err := v.store.script(flushScript)
	if err == nil {
		s.Command = append([]string{"node", "--require", script}, s.Command...)
	}
}

// isPlainNodeScript reports whether running a file means running the PATH's node on it, with no flags.
func isPlainNodeScript(path string) bool {
	const line = "#!/usr/bin/env node"
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	start := make([]byte, len(line)+1)
	_, err = io.ReadFull(file, start)
	return err == nil && strings.TrimRight(string(start), "\r\n") == line
}
