package proc

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/preheat-mcp/preheat/internal/transport"
)

const homeVariable = "USERPROFILE"

// Shell returns a command that has the system's shell run a line.
func Shell(command string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(cmp.Or(os.Getenv("SystemRoot"), `C:\Windows`), "System32", "cmd.exe"))
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /v:off /s /c "` + command + `"`}
	return cmd
}

// command prepares a resolved command line. A batch file, such as npx.cmd, needs cmd.exe.
func command(argv, env []string) (*exec.Cmd, error) {
	if ext := strings.ToLower(filepath.Ext(argv[0])); ext != ".cmd" && ext != ".bat" {
		return &exec.Cmd{Path: argv[0], Args: argv, Env: env, SysProcAttr: new(syscall.SysProcAttr)}, nil
	}
	for i, arg := range argv {
		if strings.ContainsAny(arg, "\r\n") {
			return nil, fmt.Errorf("%w: argument %d has a line break, which the batch file %s cannot be given", transport.ErrCannotStart, i, argv[0])
		}
	}
	cmd := Shell(strings.ReplaceAll(batchLine(argv), "%", "%"+percentVariable+"%"))
	cmd.Env = append([]string{percentVariable + "=%"}, env...)
	return cmd, nil
}

// percentVariable holds a percent sign. A command line has no escape for one, but what a
// variable expands to is not expanded again.
const percentVariable = "PREHEAT_PERCENT"

// batchLine quotes arguments for cmd.exe, for a batch file's %*, and for the program behind that.
//
// Programs agree only on \" for a quote, which cmd.exe takes for the start or end of quoting. So
// after an odd number of them, one of the two is inside quotes and the other is not. Quotes are
// then added so that the program is inside them at a space, and cmd.exe at one of its operators.
func batchLine(argv []string) string {
	var (
		line                   []byte
		shellQuoted, argQuoted bool
	)
	quote := func(escape string) {
		backslashes := line[len(bytes.TrimRight(line, `\`)):]
		line = append(append(line, backslashes...), escape+`"`...)
		shellQuoted = !shellQuoted
		if escape == "" {
			argQuoted = !argQuoted
		}
	}
	for _, arg := range argv {
		if arg == "" || strings.ContainsFunc(arg, needsQuotes) {
			quote("")
		}
		for _, c := range []byte(arg) {
			if c == '"' {
				quote(`\`)
				continue
			}
			if !argQuoted && (c == ' ' || c == '\t') || !shellQuoted && strings.IndexByte("&|<>^()", c) >= 0 {
				quote("")
			}
			line = append(line, c)
		}
		if argQuoted {
			quote("")
		}
		line = append(line, ' ')
	}
	return string(line[:len(line)-1])
}

func needsQuotes(r rune) bool {
	isAlphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !isAlphanumeric && !strings.ContainsRune(`-_./:\@+`, r)
}

func sameVariable(a, b string) bool { return strings.EqualFold(a, b) }

// folders leaves the working folder for last, so that a project cannot put its own npx in place of the user's.
func (f finder) folders() []string { return append(filepath.SplitList(f.getenv("PATH")), ".") }

// program returns the file that path stands for. Beside npx.cmd lies an npx that is for another shell.
func (f finder) program(path string) string {
	extensions := filepath.SplitList(strings.ToLower(cmp.Or(f.getenv("PATHEXT"), ".com;.exe;.bat;.cmd")))
	for _, added := range append([]string{""}, extensions...) {
		switch strings.ToLower(filepath.Ext(path + added)) {
		case ".com", ".exe", ".bat", ".cmd":
			// Lstat, since an alias from the Store can be run but not followed.
			if info, err := os.Lstat(path + added); err == nil && !info.IsDir() {
				return path + added
			}
		}
	}
	return ""
}
