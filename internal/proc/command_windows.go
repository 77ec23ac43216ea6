package proc

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/preheat-mcp/preheat/internal/link"
	"github.com/preheat-mcp/preheat/internal/spec"
)

const homeVariable = "USERPROFILE"

// Shell returns a command that has the system's shell run a line.
func Shell(command string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(cmp.Or(os.Getenv("SystemRoot"), `C:\Windows`), "System32", "cmd.exe"))
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /v:off /s /c "` + command + `"`}
	return cmd
}

// Exec hands over to a command, which gets our streams and signals and whose exit status is ours.
func Exec(argv []string) (status int, err error) {
	if argv, err = Resolve(spec.Server{Command: argv}); err != nil {
		return 127, err
	}
	cmd, err := command(argv, os.Environ())
	if err != nil {
		return 126, err
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	// The console sends Ctrl+C to the command as well, and it is for the command to act on.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return 126, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

// command prepares a resolved command line. A batch file, such as npx.cmd, needs cmd.exe.
func command(argv, env []string) (*exec.Cmd, error) {
	if ext := strings.ToLower(filepath.Ext(argv[0])); ext != ".cmd" && ext != ".bat" {
		return &exec.Cmd{Path: argv[0], Args: argv, Env: env, SysProcAttr: new(syscall.SysProcAttr)}, nil
	}
	words := make([]string, len(argv))
	for i, arg := range argv {
		if strings.ContainsAny(arg, "\r\n") {
			return nil, fmt.Errorf("%w: argument %d has a line break, which the batch file %s cannot be given", link.ErrCannotStart, i, argv[0])
		}
		words[i] = batchWord(arg)
	}
	cmd := Shell(strings.Join(words, " "))
	cmd.Env = append([]string{percentVariable + "=%"}, env...)
	return cmd, nil
}

// percentVariable holds a percent sign. A command line has no escape for one, but what a
// variable expands to is not expanded again.
const percentVariable = "PREHEAT_PERCENT"

// batchWord quotes an argument for cmd.exe, for the batch file's %*, and for the program behind it.
// A quote is doubled and not escaped, so that cmd.exe never takes the rest to be outside quotes.
func batchWord(arg string) string {
	if arg != "" && !strings.ContainsFunc(arg, needsQuotes) {
		return arg
	}
	word, backslashes := []byte{'"'}, 0
	for _, c := range []byte(arg) {
		switch c {
		case '"':
			word = append(word, strings.Repeat(`\`, backslashes)+`""`...)
		case '%':
			word = append(word, "%"+percentVariable+"%"...)
		default:
			word = append(word, c)
		}
		if backslashes++; c != '\\' {
			backslashes = 0
		}
	}
	return string(word) + strings.Repeat(`\`, backslashes) + `"`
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
