package job

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/preheat-mcp/preheat/internal/config/install/script"
	"github.com/preheat-mcp/preheat/internal/server"
)

const (
	claudeProjectVariable = "CLAUDE_PROJECT_DIR"
	// claudeWaitVariable holds the first turn of a headless session until its servers are up.
	claudeWaitVariable = "CLAUDE_CODE_MCP_STARTUP_WAIT_MS"
	// claudeBatchVariable lifts the limit of three starts at a time, behind which a ready server would queue.
	claudeBatchVariable = "MCP_SERVER_CONNECTION_BATCH_SIZE"
)

// asClaudeStartsIt adds what Claude Code gives every server, for one from a file that is not in its places.
func asClaudeStartsIt(s server.Spec) server.Spec {
	if s.URL == "" && server.Variables(s.Env)[claudeProjectVariable] == "" {
		s.Env = append(slices.Clone(s.Env), claudeProjectVariable+"="+s.Dir)
	}
	return s
}

func (j Job) frontClaude(p *Plan, f Front) error {
	setUnlessSet(p, claudeWaitVariable, strconv.FormatInt(f.Wait.Milliseconds(), 10))
	setUnlessSet(p, claudeBatchVariable, "100")

	path := filepath.Join(f.Dir, script.PrefixName)
	err := script.CanPrefix(path)
	if err == nil {
		err = writeScript(path, script.Prefix{Binary: f.Binary, Home: f.Home, Flags: f.Flags}.Bytes())
	}
	if err != nil {
		return fmt.Errorf("the servers cannot be handed to Claude Code: %w", err)
	}
	p.Env = append(p.Env, script.PrefixEnv(path)...)
	for _, s := range j.servers {
		// A prefix in Claude Code's settings is in the server's environment, and replaces ours.
		replaced := server.Variables(s.Env)[script.PrefixVariable] != os.Getenv(script.PrefixVariable)
		if j.known && !replaced {
			p.Sure = append(p.Sure, s.Name)
		}
	}
	return nil
}

func setUnlessSet(p *Plan, name, value string) {
	if os.Getenv(name) == "" {
		p.Env = append(p.Env, name+"="+value)
	}
}
