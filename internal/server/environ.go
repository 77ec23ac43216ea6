package server

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Variables that preheat sets for the processes under it.
const (
	// Serving names the gateways that a process runs under.
	Serving = "PREHEAT_SERVING"
	// JobSocket is where the shims of a job reach the `preheat wait` that holds their servers.
	JobSocket = "PREHEAT_JOB"
)

// sshAgent names the agent that holds the user's SSH keys.
const sshAgent = "SSH_AUTH_SOCK"

// Settings returns the variables of env that can be settings or credentials, by name. It leaves
// out what a terminal or a client varies in each session, also within PATH. Of duplicates the last counts.
func Settings(env []string) map[string]string {
	all := Variables(env)
	settings := make(map[string]string, len(all))
	for name, value := range all {
		switch {
		case describesTerminal(name), describesClientSession(name, all):
		case strings.EqualFold(name, "PATH"):
			settings[name] = lastingFolders(value)
		default:
			settings[name] = value
		}
	}
	return settings
}

// ProcessSettings returns the variables that a session must have in common with a running process
// to be given it. They are the [Settings] and the SSH agent, whose keys decide what a process can
// reach but not what its catalogue says.
func ProcessSettings(env []string) map[string]string {
	settings := Settings(env)
	if agent := Variables(env)[sshAgent]; agent != "" {
		settings[sshAgent] = agent
	}
	return settings
}

// Variables returns all of env by name. Of duplicates the last counts.
func Variables(env []string) map[string]string {
	variables := make(map[string]string, len(env))
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	return variables
}

// Differences returns the sorted names of the variables that two sets do not agree on.
func Differences(a, b map[string]string) []string {
	var names []string
	for name, value := range a {
		if other, set := b[name]; !set || other != value {
			names = append(names, name)
		}
	}
	for name := range b {
		if _, set := a[name]; !set {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Fingerprint digests the [Settings] of env.
func Fingerprint(env []string) string {
	settings := Settings(env)
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		parts = append(parts, name, settings[name])
	}
	return Digest(parts...)
}

// describesTerminal reports whether a variable is known to describe the terminal, the login or the
// chain of processes that led here.
func describesTerminal(name string) bool {
	switch name {
	case "", "_", "PWD", "OLDPWD", "SHLVL", "LINES", "COLUMNS", "COLORTERM", "COLORFGBG", "TERM", "STY", "WINDOW",
		"WINDOWID", "GPG_TTY", "GPG_AGENT_INFO", "SECURITYSESSIONID", "INVOCATION_ID", "JOURNAL_STREAM",
		"SYSTEMD_EXEC_PID", "DESKTOP_STARTUP_ID", "XDG_ACTIVATION_TOKEN", "XDG_VTNR", "SESSION_MANAGER",
		sshAgent, "SSH_AGENT_PID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "TMUX", "TMUX_PANE",
		"WT_SESSION", "WT_PROFILE_ID", "WSL_INTEROP", "LaunchInstanceID", "XPC_SERVICE_NAME",
		"PREHEAT_HOME", "PREHEAT_NEXT_PREFIX", Serving, JobSocket, "CLAUDECODE", "CLAUDE_PID",
		"KITTY_PUBLIC_KEY", "STARSHIP_SESSION_KEY", "VSCODE_GIT_IPC_AUTH_TOKEN":
		return true
	}
	isTerminals := hasPrefix(name, "TERM_", "ITERM_", "KITTY_", "WEZTERM_", "ALACRITTY_", "GHOSTTY_", "KONSOLE_",
		"GNOME_TERMINAL_", "ZELLIJ", "XDG_SESSION_", "VSCODE_", "STARSHIP_", "ATUIN_")
	// A user's own variable may begin in the same way, as VSCODE_MCP_TOKEN does.
	return isTerminals && !namesSecret(name)
}

// describesClientSession reports whether a client has set a variable to describe its own session.
//
// Clients add such variables from one release to the next, so no list of names would last. The rule
// goes by the prefixes that they keep for themselves, and makes an exception of all that could be
// a credential or choose one. A wrong exception costs a boot, whereas a missed one would cross accounts.
func describesClientSession(name string, all map[string]string) bool {
	switch {
	case name == "FNM_MULTISHELL_PATH": // The link in PATH, which lastingFolders follows.
		return true
	case !hasPrefix(name, "CLAUDE_CODE_", "CODEX_", "GEMINI_CLI", "OPENCODE"):
		return false
	case strings.HasPrefix(name, "CLAUDE_CODE_MESSAGING_"), guardsOwnSocket(name, all):
		return true
	}
	return !mayChooseAccount(name, all[name])
}

// guardsOwnSocket reports whether name is X_TOKEN beside an X_SOCKET. Such a token opens nothing
// but that socket, which ends with the session.
func guardsOwnSocket(name string, all map[string]string) bool {
	stem, isToken := strings.CutSuffix(name, "_TOKEN")
	return isToken && (all[stem+"_SOCKET"] != "" || all[stem+"_SOCK"] != "")
}

// mayChooseAccount reports whether a variable may be a credential, or tell where to find or use one.
func mayChooseAccount(name, value string) bool {
	for word := range strings.SplitSeq(name, "_") {
		switch word {
		case "HOME", "CONFIG", "SETTINGS", "PROFILE", "ACCOUNT", "USER", "USERNAME", "EMAIL", "LOGIN", "ORG", "ORGANIZATION",
			"TENANT", "WORKSPACE", "PROJECT", "ROLE", "PROVIDER", "USE", "API", "HOST", "PROXY":
			return true
		}
	}
	return namesSecret(name) || strings.Contains(value, "://") || strings.Contains(value, "@")
}

// namesSecret reports whether a variable's name says that it holds a credential.
func namesSecret(name string) bool {
	words := strings.Split(name, "_")
	if slices.Contains(words, "PASS") || slices.Contains(words, "PAT") {
		return true
	}
	parts := []string{"KEY", "TOKEN", "SECRET", "PASSW", "PASSPHRASE", "AUTH", "CRED", "CERT", "COOKIE", "BEARER", "JWT", "HEADER"}
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
}

// lastingFolders returns a search path as it would be in any other session.
func lastingFolders(path string) string {
	var folders []string
	for _, folder := range filepath.SplitList(path) {
		// The Node version manager fnm gives each shell a link of its own to the chosen version.
		if strings.Contains(folder, "fnm_multishells") {
			target, err := filepath.EvalSymlinks(folder)
			if err == nil {
				folder = target
			}
		}
		if !isClientsOwn(folder) && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return strings.Join(folders, string(os.PathListSeparator))
}

// isClientsOwn reports whether a client has put a folder in PATH for its own helper programs. Codex
// makes ~/.codex/tmp/arg0/codex-arg0XXXXXX for each run, and has a codex-path in each copy of itself.
func isClientsOwn(folder string) bool {
	return strings.Contains(filepath.ToSlash(folder), "/.codex/tmp/") || strings.Contains(filepath.ToSlash(folder), "/.claude/tmp/") ||
		hasPrefix(filepath.Base(folder), "codex-arg0", "codex-path")
}

func hasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
