package install_test

import (
	"encoding/json"
	"regexp"
	"strings"
	"syscall"
)

// ownSession keeps an interactive shell from taking over the terminal that the tests run in.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

type statusRow struct{ Server, Start string }

func (u *user) status() []statusRow {
	u.Helper()
	var report struct{ Servers []statusRow }
	u.check(json.Unmarshal([]byte(u.run(0, "status", "--json")), &report))
	return report.Servers
}

// running returns the names of the servers that run through preheat, in order.
func (u *user) running() string {
	var names []string
	for _, row := range u.status() {
		names = append(names, row.Server)
	}
	return strings.Join(names, " ")
}

// launcher returns the command of the one server in Codex's config.
func (u *user) launcher(path string) string {
	return regexp.MustCompile(`command = "(.*)"`).FindStringSubmatch(u.read(path))[1]
}

// hookLines returns the commands of Claude Code's hooks, the one for a session's start first.
func (u *user) hookLines() []string {
	var settings struct {
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	u.check(json.Unmarshal([]byte(u.read(u.at(".claude/settings.json"))), &settings))
	return []string{settings.Hooks["SessionStart"][0].Hooks[0].Command, settings.Hooks["UserPromptSubmit"][0].Hooks[0].Command}
}
