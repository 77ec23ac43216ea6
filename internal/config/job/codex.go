package job

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

// frontCodex overrides Codex's own entries for the needed servers. An override for a name that
// Codex does not have would make up a broken entry.
func (j Job) frontCodex(p *Plan, f Front) error {
	codex, _ := config.ByID(codexID) // It is a row of the table.
	dir, _ := os.Getwd()             // Without it only the user's own entries are found.
	entries := config.Session(codex, dir, nil)
	var settings, fronted []string
	for i, e := range entries {
		needed := j.neededAs(e)
		if needed == "" {
			continue
		}
		more, err := codexOverrides(e, f, filepath.Join(f.Dir, "server-"+strconv.Itoa(i)))
		if err != nil {
			return fmt.Errorf("the servers cannot be handed to Codex: %w", err)
		}
		settings = append(settings, more...)
		fronted = append(fronted, needed)
	}
	if !j.known && fronted == nil {
		return nil
	}
	if !waitsLongEnough(entries, f) {
		settings = append(settings, fmt.Sprintf("%s=%d", codex.TurnWait.Key, f.Wait.Milliseconds()))
	}
	var flags []string
	for _, setting := range settings {
		flags = append(flags, "-c", setting)
	}
	if !j.known {
		return wrapCodexInPath(p, f, flags)
	}
	// The job's own flags come later, and so win.
	p.Argv = slices.Concat(j.argv[:1], flags, j.argv[1:])
	p.Sure = fronted
	return nil
}

// neededAs returns the name of the needed server that an entry stands for, or "".
func (j Job) neededAs(e config.Entry) string {
	theirs, err := e.Server()
	if err != nil {
		return ""
	}
	for _, s := range j.servers {
		if s.Name == theirs.Name && s.URL == theirs.URL && slices.Equal(s.Command, theirs.Command) {
			return s.Name
		}
	}
	return ""
}

// codexOverrides returns the settings that lead one entry to the job's socket. Only its command is
// replaced, by a launcher, since a profile or the job may override the arguments.
func codexOverrides(e config.Entry, f Front, launcher string) ([]string, error) {
	if e.Transport != config.Stdio {
		return nil, nil
	}
	key := "mcp_servers." + e.Name
	settings := []string{key + ".env." + server.JobSocket + "=" + tomlString(f.Socket)}
	if e.Shim != nil {
		return settings, nil
	}
	run := []string{f.Binary, "run", "--home", f.Home, "--name", e.Name, "--client", codexID}
	head := slices.Concat(run, f.Flags, []string{"--", e.Argv[0]})
	err := writeScript(launcher, script.Launcher(head))
	return append(settings, key+".command="+tomlString(launcher)), err
}

// tomlString quotes a path. TOML has all the escapes that JSON uses.
func tomlString(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted)
}

// waitsLongEnough reports whether the user has made the first turn wait at least as long as the job needs.
func waitsLongEnough(entries []config.Entry, f Front) bool {
	return slices.ContainsFunc(entries, func(e config.Entry) bool {
		wait, set := e.File.TurnWait()
		return set && (wait == 0 || wait >= f.Wait)
	})
}

// wrapCodexInPath gives the flags to any Codex that a script finds in PATH.
func wrapCodexInPath(p *Plan, f Front, flags []string) error {
	program, err := exec.LookPath(codexProgram)
	if err != nil {
		return nil //nolint:nilerr // With no Codex in PATH there is nothing to wrap.
	}
	bin := filepath.Join(f.Dir, "bin")
	wrapper := "#!/bin/sh\nexec " + text.ShellLine(append([]string{program}, flags...)...) + ` "$@"` + "\n"
	err = writeScript(filepath.Join(bin, codexProgram), []byte(wrapper))
	if err != nil {
		return fmt.Errorf("the servers cannot be handed to Codex: %w", err)
	}
	p.Env = append(p.Env, "PATH="+strings.Join([]string{bin, os.Getenv("PATH")}, string(os.PathListSeparator)))
	return nil
}
