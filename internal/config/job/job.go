// Package job makes the agent client in a job start its servers through preheat, with no file edited.
//
// Start with [Read]. Claude Code, and the Agent SDK that runs it, are reached through their shell
// prefix. Codex is reached through -c on its command line, and inside a script through a wrapper in PATH.
package job

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/server"
)

const (
	claudeProgram = "claude"
	codexProgram  = "codex"
	codexID       = "codex"
)

// A Job is a command that is to get some servers ready-made.
type Job struct {
	argv    []string
	servers []server.Spec
	client  *config.Client // that it runs, or most likely will
	known   bool           // The command is that client itself.
}

// Read works out which client a command runs. For any other program, the servers' files tell
// which client it is likely to start.
func Read(argv []string, servers []server.Spec) Job {
	program := strings.TrimSuffix(filepath.Base(argv[0]), ".exe")
	allCodex := len(servers) > 0 && !slices.ContainsFunc(servers, func(s server.Spec) bool { return s.Wrapping.Client != codexID })
	id := config.ClaudeCode
	if program == codexProgram || program != claudeProgram && allCodex {
		id = codexID
	}
	client, _ := config.ByID(id) // Both are rows of the table.
	j := Job{argv: argv, client: client, known: program == claudeProgram || program == codexProgram}
	for _, s := range servers {
		if id == config.ClaudeCode {
			s = asClaudeStartsIt(s)
		}
		j.servers = append(j.servers, s)
	}
	return j
}

// Servers returns the servers as the job's client would start them.
func (j Job) Servers() []server.Spec { return j.servers }

// Client returns how the job's client introduces itself.
func (j Job) Client() mcp.Client { return j.client.MCP }

// A Front is how a job's servers reach preheat.
type Front struct {
	Binary string
	Home   string   // the state folder
	Socket string   // of the preheat wait that holds the servers
	Flags  []string // per-server flags, for every server that is not wrapped already
	Dir    string   // a private folder for scripts
	// Wait is how long the client's first turn may wait for a server that it has to start itself.
	Wait time.Duration
}

// A Plan is how to run a job.
type Plan struct {
	Argv, Env []string
	// Sure names the servers that the job cannot start past preheat.
	Sure []string
}

// Plan writes the scripts that the job needs. If it fails, the plan is still good to run, but the
// job starts some or all of its servers past preheat.
func (j Job) Plan(f Front) (Plan, error) {
	p := Plan{Argv: j.argv, Env: append(os.Environ(), server.JobSocket+"="+f.Socket)}
	var claudeErr, codexErr error
	if !j.known || j.client.ID == config.ClaudeCode {
		claudeErr = j.frontClaude(&p, f)
	}
	if !j.known || j.client.ID == codexID {
		codexErr = j.frontCodex(&p, f)
	}
	p.Env = lastOfEach(p.Env)
	return p, errors.Join(claudeErr, codexErr)
}

// lastOfEach keeps the last value of each variable. Programs disagree on which of several counts.
func lastOfEach(env []string) []string { return (&exec.Cmd{Env: env}).Environ() }

// Ignores reports whether a variable is one that a client, or a tool that a job is run with, adds by
// itself. A server that was started without it is still the one that the job means.
func Ignores(name string) bool {
	switch name {
	case "AI_AGENT", "BUN_ENABLE_CRASH_REPORTING", "COREPACK_ENABLE_AUTO_PIN", "NoDefaultCurrentDirectoryInExePath", "GIT_EDITOR":
		return true // Claude Code and its SDK set these.
	case claudeWaitVariable, claudeBatchVariable:
		return true
	case "INIT_CWD", "NODE", "COLOR", "EDITOR", "LC_CTYPE":
		return true // npm run and Python set these.
	}
	return strings.HasPrefix(name, "npm_") || strings.HasPrefix(name, "CLAUDE_AGENT_SDK_")
}

// writeScript writes a program that only this user may run, and checks that the system will run it.
func writeScript(path string, script []byte) error {
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(path, script, 0o700)
	}
	if err != nil {
		return err
	}
	_, err = exec.LookPath(path)
	if err != nil {
		return fmt.Errorf("%s does not allow programs to run; set TMPDIR to a folder that does", filepath.Dir(path))
	}
	return nil
}
