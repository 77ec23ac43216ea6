package install

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
	"github.com/preheat-mcp/preheat/internal/server"
)

// uncovered says what Claude Code starts direct where there is no prefix.
const uncovered = "servers from plugins, projects' files and --mcp-config, and those added later, start without preheat"

func claude() *config.Client {
	client, _ := config.ByID(config.ClaudeCode) // it is in the table
	return client
}

// selectsClaude reports whether the command is about Claude Code as a whole, rather than about some files.
func (s Setup) selectsClaude() bool {
	return !s.Named && (s.Only == nil || s.Only == claude())
}

func claudeIsHere() bool {
	settings := config.ClaudeSettings()
	return settings != "" && (exists(filepath.Dir(settings)) || len(config.Find(claude(), false)) > 0)
}

// readByClaude reports whether Claude Code on this machine starts a file's servers.
// Other clients read a project's .mcp.json too, so that file alone does not show that it is here.
func readByClaude(file *config.File) bool {
	usual := file.Scope != config.Elsewhere && file.Scope != config.Plugin
	return file.Client == claude() && usual && claudeIsHere()
}

// prefixObstacle returns why the prefix would be unsafe or of no use on this machine, or "".
func (f Folder) prefixObstacle() string {
	err := script.CanPrefix(f.prefix())
	if err != nil {
		return err.Error()
	}
	return claude().PrefixObstacle(f.prefix())
}

// PrefixGap returns why Claude Code does not start its servers through the prefix, or "" if it does in a new terminal.
func (f Folder) PrefixGap() string {
	obstacle := f.prefixObstacle()
	_, err := os.Stat(f.binary())
	switch {
	case obstacle != "":
		return obstacle
	case err != nil || !exists(f.prefix()):
		return "Claude Code's shell prefix is not set up; run preheat install"
	case len(startupFiles()) == 0 && os.Getenv(script.PrefixVariable) != f.prefix():
		return "no start-up file of your shell exports Claude Code's shell prefix; run preheat install"
	}
	return ""
}

// planPrefix adds Claude Code's settings and the shell's start-up file to a plan, with the servers that only the
// prefix reaches. It returns the prefix to write, or nil if there can be none.
func (s Setup) planPrefix(plan *Plan, files []*config.File) *script.Prefix {
	folder := FindFolder()
	obstacle := folder.prefixObstacle()
	if obstacle != "" {
		settings := s.planSettings(s.addToSettings)
		settings.note(prefixName, "left out, so "+uncovered+": "+obstacle)
		plan.Rewrites = append(plan.Rewrites, settings)
		for _, path := range startupFiles() {
			if !s.NoShell {
				plan.Rewrites = append(plan.Rewrites, s.planShellFile(path, removeLine))
			}
		}
		return nil
	}

	earlier, _ := server.ParseOptions(loadRecord(s.Home, config.ClaudeSettings()).PrefixFlags) // install wrote them
	given := s.Options.Over(earlier)
	settings := s.planSettings(s.addToSettings, allowPrefixInSandbox, func(d *settingsDraft) {
		d.record.PrefixFlags = given.Args()
	})
	plan.Rewrites = append(plan.Rewrites, settings)
	if settings.Err != nil { // so nothing says what the sandbox hides
		return nil
	}
	shell, exported := s.planShellLine()
	shell.needs = settings // without their rule, a sandbox could hide the prefix
	plan.Rewrites = append(plan.Rewrites, shell)
	if exported {
		plan.Starts = append(plan.Starts, behindPrefix(files, plan.Starts, given)...)
	}
	return &script.Prefix{Binary: folder.binary(), Shim: folder.shim(), Home: string(s.Home), Flags: given.Args()}
}

// behindPrefix returns the stdio servers of Claude Code's files and plugins that are not among the wrapped ones.
func behindPrefix(files []*config.File, wrapped []Start, given server.Options) []Start {
	var starts []Start
	for _, file := range slices.Concat(files, config.Plugins(claude())) {
		for _, e := range file.Entries {
			isWrapped := slices.ContainsFunc(wrapped, func(start Start) bool { return start.Entry.Node == e.Node })
			direct := e.Err == nil && e.Transport == config.Stdio && !isWrapped && !e.StartsPreheat()
			if direct && e.Client == claude() {
				shim := server.Spec{Options: given, Wrapping: server.Wrapping{Client: config.ClaudeCode}}
				starts = append(starts, Start{Entry: e, shim: shim})
			}
		}
	}
	return starts
}

// planPrefixRemoval plans to take preheat out of Claude Code's settings and out of the shell's start-up files.
// The script stays, since terminals that are open go on naming it.
func (s Setup) planPrefixRemoval(plan *Plan) {
	exporting := startupFiles()
	remove := func(d *settingsDraft) {
		d.keepsSandboxRule = len(exporting) > 0 && claude().SandboxHides(FindFolder().prefix())
		removeFromSettings(d)
	}
	paths := []string{config.ClaudeSettings()}
	for _, r := range allRecords(settingsFile) { // CLAUDE_CONFIG_DIR may have been another
		if fileID(r.Path) != fileID(paths[0]) {
			paths = append(paths, r.Path)
		}
	}
	for _, path := range paths {
		plan.Rewrites = append(plan.Rewrites, s.planSettingsAt(path, remove))
	}
	for _, path := range exporting {
		plan.Rewrites = append(plan.Rewrites, s.planShellFile(path, removeLine))
	}
}
