package launcher

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// An npm is one installation of npm, with the Node that runs it.
type npm struct {
	root    string // the folder of the package npm
	version string
	node    string // the real path of the program
}

// findNpm returns the npm behind a line. It fails if the launcher is another program of that name,
// such as a version manager's, which decides anew each time what it runs.
func findNpm(s server.Spec, line Line) (npm, error) {
	launcher, err := realProgram(s, line.launcher)
	if err != nil {
		return npm{}, err
	}
	root := filepath.Dir(filepath.Dir(launcher))
	node := "node"
	if windows {
		// The launcher is a batch file, which prefers the Node that lies beside it.
		root = filepath.Join(filepath.Dir(launcher), "node_modules", "npm")
		if beside := filepath.Join(filepath.Dir(launcher), "node.exe"); isFile(beside) {
			node = beside
		}
	} else if filepath.Base(launcher) != line.Name+"-cli.js" {
		return npm{}, fmt.Errorf("%s is not npm's own %s", launcher, line.Name)
	}
	own := readManifest(root)
	if own.name() != "npm" || compareVersions(own.version(), "9") < 0 {
		return npm{}, fmt.Errorf("%s does not belong to npm 9 or later", launcher)
	}
	node, err = realProgram(s, node)
	if err != nil {
		return npm{}, err
	}
	if !strings.HasPrefix(programName(node), "node") {
		return npm{}, fmt.Errorf("%s stands in for Node", node)
	}
	return npm{root: root, version: own.version(), node: node}, nil
}

// realProgram returns the file that a command names for this server, past all links.
func realProgram(s server.Spec, command string) (string, error) {
	s.Command = []string{command}
	argv, err := proc.Resolve(s)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(argv[0])
}

func (n npm) script(name string) string { return filepath.Join(n.root, "bin", name+"-cli.js") }

// nodeVersion returns Node's version, without its "v". Asking takes some milliseconds, so the answer is stored.
func (n npm) nodeVersion(home state.Dir) (string, error) {
	info, err := os.Stat(n.node)
	if err != nil {
		return "", err
	}
	name := "node-" + server.Digest(n.node, fmt.Sprint(info.Size(), info.ModTime().UnixNano()))
	answer, err := os.ReadFile(home.Path(storeFolder, name))
	if err != nil {
		answer, err = exec.Command(n.node, "--version").Output()
		if err != nil {
			return "", fmt.Errorf("ask %s for its version: %w", n.node, err)
		}
		_ = home.Write(storeFolder, name, answer) // without the file the next start asks again
	}
	return strings.TrimPrefix(strings.TrimSpace(string(answer)), "v"), nil
}
