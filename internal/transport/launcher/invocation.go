package launcher

import (
	"errors"
	"path/filepath"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// An invocation is a line that is understood, with all that npm would know before it looks for the package.
type invocation struct {
	server   server.Spec
	line     Line
	request  request
	dir      string // the working folder, past all links
	env      variables
	npm      npm
	project  project
	settings *settings
	store    store
}

// errNotSkipped means that there is no launcher to skip, or that the user wants it kept.
var errNotSkipped = errors.New("the command runs as it is written")

func newInvocation(s server.Spec, home state.Dir) (*invocation, error) {
	line := Read(s.Command)
	if s.Launcher == server.KeepLauncher || line.Name != "npx" && line.Name != "npm" {
		return nil, errNotSkipped
	}
	wanted, ok := parseRequest(line.Package)
	if !line.understood || !ok {
		return nil, errors.New("its flags or its package are of a kind that only npm can follow")
	}
	dir, err := filepath.Abs(s.Dir)
	if err != nil {
		return nil, err
	}
	v := &invocation{server: s, line: line, request: wanted, env: proc.Environment(s)}
	v.dir, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	v.npm, err = findNpm(s, line)
	if err != nil {
		return nil, err
	}
	v.project, err = findProject(v.dir)
	if err != nil {
		return nil, err
	}
	if v.project.workspace != "" && compareVersions(v.npm.version, "10.9") < 0 {
		return nil, errors.New("npm before 10.9 has other rules for workspaces")
	}
	v.settings, err = loadSettings(v.npm, line, v.dir, v.project.root, v.env)
	if err != nil {
		return nil, err
	}
	source := append([]string{wanted.written, v.settings.registry(wanted.name)}, v.settings.versionRules()...)
	v.store = store{home: home, key: server.Digest(source...)}
	return v, nil
}
