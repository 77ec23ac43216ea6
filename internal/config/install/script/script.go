// Package script writes the small shell scripts that clients start in place of preheat's binary.
//
// Each runs preheat if it is there, and otherwise does what the client would have done without it.
// So removing preheat can break no server, no shell command and no hook.
package script

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/text"
)

// bash is preferred to /bin/sh, which may be dash. Dash drops exported functions and variables with names
// such as a.b from the environment. With -p, bash passes them on and reads no start-up file.
const bash = "/bin/bash"

// Supported is false on Windows, where a batch file would change the quoting of a server's arguments.
const Supported = runtime.GOOS != "windows"

func hasBash() bool {
	_, err := os.Stat(bash)
	return err == nil
}

func interpreter() string {
	if hasBash() {
		return "#!" + bash + " -p"
	}
	return "#!/bin/sh"
}

// Alters reports whether a variable would not reach a server as its entry sets it, once it has passed a script.
// A shell sets some for itself, and macOS clears the loader's for every program of the system.
func Alters(variable string) bool {
	switch variable {
	case "PWD", "OLDPWD", "IFS", "PS1", "PS2", "PS4", "PPID", "RANDOM", "LINENO", "OPTIND", "OPTERR", "BASH", "BASHOPTS", "SHELLOPTS":
		return Supported
	}
	return runtime.GOOS == "darwin" && (strings.HasPrefix(variable, "DYLD_") || variable == "LD_LIBRARY_PATH")
}

const shimScript = `%[1]s
# Written by preheat install. It runs preheat, or the server itself if preheat is gone.
test -x %[2]s && exec %[2]s "$@"
while test $# -gt 1; do
	if test "$1" = --; then
		shift
		command -v -- "$1" >/dev/null && exec "$@"
		# Some clients split a command at its spaces, and take ~ for the home folder.
		preheat_words=$1
		case $1 in '~/'*) preheat_words=$HOME${1#?} ;; esac
		shift
		test -x "$preheat_words" && exec "$preheat_words" "$@"
		set -f
		exec $preheat_words "$@"
	fi
	shift
done
echo 'preheat is gone, and this entry has no command to run without it.' >&2
exit 127
`

// Shim returns the script that an entry names in place of binary. It takes the same arguments.
func Shim(binary string) []byte {
	return fmt.Appendf(nil, shimScript, interpreter(), text.ShellLine(binary))
}

const launcherScript = `%s
# %s
# Written by preheat. It runs one server through preheat, or by itself if preheat is gone.
test -x %s && exec %s "$@"
exec %s "$@"
`

// Launcher returns a script that stands for head, which is preheat's binary, its arguments up to "--",
// and the server's program. The script's own arguments go to that program.
func Launcher(head []string) []byte {
	program := head[slices.Index(head, "--")+1:]
	return fmt.Appendf(nil, launcherScript, interpreter(), config.LauncherMark(head),
		text.ShellLine(head[0]), text.ShellLine(head...), text.ShellLine(program...))
}

const (
	// PrefixName is the file name of every prefix that preheat writes, which is how it knows its own.
	PrefixName = "preheat-prefix"
	// PrefixVariable names the program that Claude Code gives each command line to.
	PrefixVariable = "CLAUDE_CODE_SHELL_PREFIX"
	// NextVariable holds the prefix that the user had exported, which preheat's prefix calls in turn.
	NextVariable = "PREHEAT_NEXT_PREFIX"
)

// A Prefix is the script that Claude Code starts for every stdio server, Bash call, hook and status line.
type Prefix struct {
	Binary string
	Shim   string   // the script that wrapped entries name and that runs Binary, if there is one
	Home   string   // the state folder, for a server whose environment names none
	Flags  []string // per-server flags, for every server
}

const prefixScript = `#!/bin/bash -p
# Written by preheat. Claude Code starts this with the command line of each stdio server, Bash call,
# hook and status line. Servers go through preheat. All else runs as Claude Code would have run it,
# and so do the servers if preheat is gone. Terminals that are open name this file, so delete it last.
preheat_line=$1

# A Bash call ends by saving its working folder, and runs in the user's shell. The rest runs in /bin/sh.
preheat_shell=/bin/sh
preheat_kind=other
if [[ $1 == *'pwd -P >|'* || -z $CLAUDE_PROJECT_DIR ]]; then
	preheat_shell=${SHELL:-/bin/bash}
elif [[ -z $CLAUDE_CODE_CHILD_SESSION ]]; then
	preheat_kind=maybe-server
fi

# Claude Code takes what follows the last " -" in a prefix for that prefix's arguments.
if [[ $PREHEAT_NEXT_PREFIX == */preheat-prefix ]]; then
	PREHEAT_NEXT_PREFIX=
fi
case $PREHEAT_NEXT_PREFIX in
'') set -- "$preheat_shell" -c "$1" ;;
*' -'*) set -- "$preheat_shell" -c '"${PREHEAT_NEXT_PREFIX%% -*}" -'"${PREHEAT_NEXT_PREFIX##* -}"' "$1"' "$preheat_shell" "$1" ;;
*) set -- "$preheat_shell" -c '"$PREHEAT_NEXT_PREFIX" "$1"' "$preheat_shell" "$1" ;;
esac

if [[ $preheat_kind == maybe-server ]]; then
	# An entry that install has wrapped can skip its own script.
	preheat_shim=%[4]s
	if [[ -n $preheat_shim && $preheat_line == "$preheat_shim run "* && -z $PREHEAT_NEXT_PREFIX && -x %[1]s ]]; then
		eval "set -- ${preheat_line#"$preheat_shim"}"
		exec %[1]s "$@"
	fi
	preheat_home=%[2]s
	[[ -x %[1]s ]] && exec %[1]s front --home "${PREHEAT_HOME:-$preheat_home}" %[3]s "$preheat_line" "$@"
	# A server is started with no shell, so it must not lose the variables that /bin/sh may drop.
	[[ -z $PREHEAT_NEXT_PREFIX ]] && exec /bin/bash -p +B -c "$preheat_line" /bin/sh
	[[ $PREHEAT_NEXT_PREFIX != *' -'* ]] && exec "$PREHEAT_NEXT_PREFIX" "$preheat_line"
fi
exec "$@"
`

// Bytes returns the script. Its file must be called [PrefixName].
func (p Prefix) Bytes() []byte {
	flags := append(slices.Clone(p.Flags), "--")
	var shimInLine string // as Claude Code quotes it
	if p.Shim != "" {
		shimInLine = text.ShellLine(p.Shim)
	}
	return fmt.Appendf(nil, prefixScript, text.ShellLine(p.Binary), text.ShellLine(p.Home), text.ShellLine(flags...),
		text.ShellLine(shimInLine))
}

// PrefixHome returns the state folder that the prefix at path was written with, or "" if that cannot be read.
func PrefixHome(path string) string {
	content, _ := os.ReadFile(path) // nothing holds no folder
	_, rest, _ := strings.Cut(string(content), "\tpreheat_home=")
	line, _, _ := strings.Cut(rest, "\n")
	words, _ := shellquote.Split(line)
	return strings.Join(words, "")
}

// CanPrefix returns why a prefix at path would not be safe on this machine, if it would not.
func CanPrefix(path string) error {
	switch {
	case !Supported:
		return errors.New("preheat has no shell prefix for Windows")
	case !hasBash():
		return errors.New("the shell prefix needs " + bash + ", since other shells drop variables")
	case strings.Contains(path, " -"):
		return fmt.Errorf("the path %s holds a space and a dash, where Claude Code would split it", path)
	}
	return nil
}

// IsPrefix reports whether a value of [PrefixVariable] is one of preheat's prefixes.
func IsPrefix(value string) bool { return strings.HasSuffix(value, "/"+PrefixName) }

// PrefixEnv returns the variables that make Claude Code use the prefix at path.
// A prefix of the user's own in this process's environment is still called, after it.
func PrefixEnv(path string) []string {
	next := os.Getenv(PrefixVariable)
	if IsPrefix(next) {
		next = os.Getenv(NextVariable)
	}
	return []string{PrefixVariable + "=" + path, NextVariable + "=" + next}
}
