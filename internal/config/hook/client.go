// Package hook is preheat's part inside a Claude Code session: its two hooks, and what its shell prefix calls.
//
// [Gate.Wait] holds the first turn until the session's shims have served their catalogues, and says which
// servers are missing. [Client.News] tells the person what has happened since the last prompt.
// [Recognize] tells a server from the other commands that pass the prefix. None of them starts anything.
package hook

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/state/journal"
)

// eventWait is how long a hook waits for its input, which never comes when a person runs it by hand.
const eventWait = 250 * time.Millisecond

// A Client is the Claude Code session that runs the hook.
type Client struct {
	PID     int
	Session string
	Folder  string
	// Underway is set after /clear or a compaction, when a shim that has not come never will.
	Underway bool
	// Prompting is set if the occasion is a prompt rather than the session's start.
	Prompting bool
}

type event struct {
	Name    string `json:"hook_event_name"`
	Session string `json:"session_id"`
	Folder  string `json:"cwd"`
	Source  string `json:"source"`
}

// ReadClient learns the session from the hook's input and environment. It does without an input that is unreadable.
func ReadClient(stdin io.Reader) Client {
	read := make(chan event, 1)
	go func() {
		var e event
		_ = json.NewDecoder(stdin).Decode(&e) // the environment says most of it too
		read <- e
	}()
	var e event
	select {
	case e = <-read:
	case <-time.After(eventWait):
	}
	pid, _ := strconv.Atoi(os.Getenv("CLAUDE_PID"))
	return Client{
		PID:       cmp.Or(pid, os.Getppid()),
		Session:   cmp.Or(e.Session, os.Getenv("CLAUDE_CODE_SESSION_ID")),
		Folder:    cmp.Or(os.Getenv("CLAUDE_PROJECT_DIR"), e.Folder),
		Underway:  e.Source == "clear" || e.Source == "compact",
		Prompting: e.Name == "UserPromptSubmit",
	}
}

func claude() *config.Client {
	client, _ := config.ByID(config.ClaudeCode) // it is in the table
	return client
}

// owns reports whether this client started a preheat. Its process id holds when the session's id
// changes, as on /clear. The session's id holds behind a launcher script, but the commands that
// the agent runs inherit it too, and those name another client.
func (c Client) owns(origin journal.Origin, clientName string) bool {
	sameSession := c.Session != "" && origin.ClientSession == c.Session
	return origin.ParentPID == c.PID || sameSession && (clientName == "" || clientName == claude().MCP.Name)
}
