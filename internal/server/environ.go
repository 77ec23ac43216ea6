package server

import (
	"maps"
	"slices"
	"strings"
)

// Serving names the gateways that a process runs under.
const Serving = "PREHEAT_SERVING"

// Settings returns the variables of env by name, noise aside. Of duplicates the last counts.
func Settings(env []string) map[string]string {
	settings := make(map[string]string, len(env))
	for _, variable := range env {
		if name, value, _ := strings.Cut(variable, "="); !isNoise(name) {
			settings[name] = value
		}
	}
	return settings
}

// Fingerprint digests env, noise aside.
func Fingerprint(env []string) string { return DigestVariables("", Settings(env)) }

// DigestVariables hashes variables with a salt.
func DigestVariables(salt string, variables map[string]string) string {
	parts := []string{salt}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		parts = append(parts, name, variables[name])
	}
	return Digest(parts...)
}

// isNoise reports whether a variable is known to describe the terminal, the login or the
// client's session. A kept process crosses these, so a guess is not good enough here.
func isNoise(name string) bool {
	switch name {
	case "", "_", "PWD", "OLDPWD", "SHLVL", "LINES", "COLUMNS", "COLORTERM", "COLORFGBG", "TERM", "STY", "WINDOW",
		"WINDOWID", "GPG_TTY", "GPG_AGENT_INFO", "SECURITYSESSIONID", "INVOCATION_ID", "JOURNAL_STREAM",
		"SYSTEMD_EXEC_PID", "DESKTOP_STARTUP_ID", "XDG_ACTIVATION_TOKEN", "XDG_VTNR", "SESSION_MANAGER",
		"SSH_AUTH_SOCK", "SSH_AGENT_PID", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "TMUX", "TMUX_PANE",
		"WT_SESSION", "WT_PROFILE_ID", "WSL_INTEROP", "LaunchInstanceID", "XPC_SERVICE_NAME", "PREHEAT_HOME", Serving,
		"CLAUDECODE", "CLAUDE_PID", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT", "OPENCODE_PID", "CODEX_THREAD_ID":
		return true
	}
	return slices.ContainsFunc([]string{
		"TERM_", "ITERM_", "KITTY_", "WEZTERM_", "ALACRITTY_", "GHOSTTY_", "KONSOLE_", "GNOME_TERMINAL_", "ZELLIJ",
		"XDG_SESSION_", "VSCODE_", "STARSHIP_", "ATUIN_", "CLAUDE_CODE_SESSION_", "CLAUDE_CODE_MESSAGING_",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// LooksVolatile reports whether a name suggests a value that differs between launches. It is a guess.
func LooksVolatile(name string) bool {
	for word := range strings.SplitSeq(name, "_") {
		switch word {
		case "SESSION", "PID", "PPID", "ID", "UUID", "SOCK", "SOCKET", "TTY", "WINDOW", "PANE", "TERMINAL", "TRACEPARENT":
			return true
		}
	}
	return false
}
