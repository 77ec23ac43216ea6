package hook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
)

// unknown is the state of a server that preheat cannot see.
const unknown server.State = "unknown"

// A Client is the Claude Code session that runs the hook.
type Client struct {
	PID     int
	Session string
	Folder  string
	// Underway is set after /clear or a compaction, when a shim that has not come never will.
	Underway bool
}

// ReadClient learns the session from the hook's input and environment. It does without an input
// that is unreadable or does not come, as when a person runs the hook by hand.
func ReadClient(stdin io.Reader) Client {
	type event struct {
		Session string `json:"session_id"`
		Folder  string `json:"cwd"`
		Source  string `json:"source"`
	}
	read := make(chan event, 1)
	go func() {
		var e event
		_ = json.NewDecoder(stdin).Decode(&e)
		read <- e
	}()
	var e event
	select {
	case e = <-read:
	case <-time.After(250 * time.Millisecond):
	}
	pid, _ := strconv.Atoi(os.Getenv("CLAUDE_PID"))
	return Client{
		PID:      cmp.Or(pid, os.Getppid()),
		Session:  cmp.Or(e.Session, os.Getenv("CLAUDE_CODE_SESSION_ID")),
		Folder:   cmp.Or(os.Getenv("CLAUDE_PROJECT_DIR"), e.Folder),
		Underway: e.Source == "clear" || e.Source == "compact",
	}
}

// owns reports whether this client started a preheat. Its process id holds when the session's id
// changes, as on /clear. The session's id holds behind a launcher script, but the commands that
// the agent runs inherit it too, and those name another client.
func (c Client) owns(o journal.Origin, client string) bool {
	return o.ParentPID == c.PID || c.Session != "" && o.ClientSession == c.Session && (client == "" || client == "claude-code")
}

// A Reply is the hook's output, in Claude Code's format.
type Reply struct {
	ForUser  string `json:"systemMessage"`
	ForModel struct {
		Event   string `json:"hookEventName"`
		Context string `json:"additionalContext"`
	} `json:"hookSpecificOutput,omitzero"`
}

// Tell words the missing servers for the user and for the model, and a problem with the hook
// itself for the user alone. It reports false if there is nothing to say.
func Tell(missing []server.Missing, problem error) (Reply, bool) {
	const maxList = 9000 // Claude Code takes 10,000 characters of each text
	var r Reply
	var lines []string
	for _, m := range missing {
		lines = append(lines, fmt.Sprintf("- %q (%s): %s", m.Server, m.State, text.Clip(text.Line(m.Cause), 500)))
	}
	if list := text.Clip(strings.Join(lines, "\n"), maxList); list != "" {
		r.ForUser = "preheat: " + text.Count(len(missing), "MCP server") + " not ready; see `preheat status`.\n" + list
		r.ForModel.Event = "SessionStart"
		r.ForModel.Context = "These MCP servers were not ready when this session started, so their tools may be absent or fail:\n" +
			list + "\nIf a task needs one that is still unavailable, tell the user; do not guess its results."
	}
	if problem != nil {
		problems := strings.ReplaceAll(problem.Error(), "\n", "; ")
		r.ForUser = strings.TrimSpace(r.ForUser + "\npreheat hook claude: " + text.Clip(text.Line(problems), 500))
	}
	return r, r.ForUser != ""
}
