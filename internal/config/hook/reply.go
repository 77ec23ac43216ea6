package hook

import (
	"fmt"
	"strings"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	longestLine = 500
	longestList = 9000 // Claude Code takes 10,000 characters of each text
)

// A Reply is a hook's output, in Claude Code's format. The zero Reply has nothing to say.
type Reply struct {
	ForUser  string       `json:"systemMessage"`
	ForModel ModelContext `json:"hookSpecificOutput,omitzero"`
}

// A ModelContext is what a hook adds to the model's context.
type ModelContext struct {
	Event string `json:"hookEventName"`
	Text  string `json:"additionalContext"`
}

// Report words the missing servers for the person and for the model, and a problem with the hook
// itself for the person alone. Only the person gets what a server printed.
func Report(missing []server.Missing, problem error) Reply {
	var reply Reply
	if len(missing) > 0 {
		var forModel []server.Missing
		for _, m := range missing {
			forModel = append(forModel, m.ForModel())
		}
		reply.ForUser = "preheat: " + text.Count(len(missing), "MCP server") + " not ready; see `preheat status`.\n" + list(missing)
		reply.ForModel = ModelContext{
			Event: "SessionStart",
			Text: "These MCP servers were not ready when this session started, so their tools may be absent or fail:\n" + list(forModel) +
				"\nIf a task needs one that is still unavailable, tell the user, who can run `preheat logs NAME`; do not guess its results.",
		}
	}
	if problem != nil {
		problems := strings.ReplaceAll(problem.Error(), "\n", "; ")
		reply.ForUser = strings.TrimSpace(reply.ForUser + "\npreheat hook claude: " + oneLine(problems))
	}
	return reply
}

func list(missing []server.Missing) string {
	var lines []string
	for _, m := range missing {
		lines = append(lines, fmt.Sprintf("- %q (%s): %s", m.Server, m.State, oneLine(m.Cause)))
	}
	return text.Clip(strings.Join(lines, "\n"), longestList)
}

func oneLine(s string) string { return text.Clip(text.Line(s), longestLine) }
