package session

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/text"
)

const statusArguments = `{"wait":{"type":"array","items":{"type":"string"},"description":"Names of servers to wait for"},` +
	`"deadline_ms":{"type":"number","description":"How long to wait at most"}}`

// A statusTool is the gateway's own tool, through which a model learns what is missing and can wait for it.
type statusTool struct {
	members    members
	jobs       *jobs
	negotiator *negotiator
	absences   *absences
}

// definition returns the tool for a list whose merge left these notes. Its description changes only
// when a server goes missing or comes back, so that an ordinary start leaves the client's prompt cache whole.
func (t *statusTool) definition(notes []note) jsonrpc.Value {
	description := "Tells which MCP servers behind this gateway are ready and why any is not, and can wait for some."
	if missing := t.absences.sentenceForList(); missing != "" {
		description += " " + missing
	}
	description += summary("Name collisions", topicCollision, notes)
	description += summary("Left out", topicLeftOut, notes)
	return upstream.StatusDefinition(description, jsonrpc.Value(statusArguments))
}

// summary returns one sentence with the notes on a topic, or "" if there are none.
func summary(title, topic string, notes []note) string {
	var texts []string
	for _, n := range notes {
		if n.topic == topic {
			texts = append(texts, n.text)
		}
	}
	if texts == nil {
		return ""
	}
	return " " + title + ": " + text.Clip(strings.Join(texts, "; "), 1000) + "."
}

// call answers a call to the tool.
func (t *statusTool) call(m jsonrpc.Message) {
	job := t.jobs.begin(m)
	arguments := m.Body.Get("arguments")
	names := namesIn(arguments.Get("wait"))
	millis, hasDeadline := arguments.Get("deadline_ms").Float()
	if names == nil && !hasDeadline {
		t.answer(job, statusResult(t.members.readiness(nil)))
		return
	}
	awaited, err := t.members.named(names)
	if err != nil {
		t.answer(job, mcp.ToolError(err.Error()))
		return
	}
	var result server.Result
	wait := func() {
		if hasDeadline {
			const longest = 1e12 // More milliseconds than this would overflow a duration.
			deadline := time.Duration(min(max(millis, 0), longest) * float64(time.Millisecond))
			result = awaited.await(job.ctx, time.Now(), max(deadline, 1))
			return
		}
		// Clients give up on a call after about a minute, and an answer before that is worth more.
		ctx, stop := context.WithTimeout(job.ctx, server.Defaults().Deadline)
		defer stop()
		result = awaited.await(ctx, time.Now(), 0)
	}
	t.jobs.after(wait, func() { t.answer(job, statusResult(result)) })
}

func (t *statusTool) answer(job *job, result jsonrpc.Value) {
	t.jobs.finish(job, jsonrpc.NewResult(nil, t.negotiator.era().Finish(result)))
}

// namesIn reads a list of names. Models also write one as a string with commas.
func namesIn(wait jsonrpc.Value) []string {
	var names []string
	for name := range wait.Items() {
		names = append(names, name.Text())
	}
	for name := range strings.SplitSeq(wait.Text(), ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

// statusResult words a result for the model, which never gets what a server printed.
func statusResult(result server.Result) jsonrpc.Value {
	var commands []string
	for i, missing := range result.Missing {
		result.Missing[i] = missing.ForModel()
		if missing.State.Unwell() {
			commands = append(commands, "`preheat logs "+text.Word(missing.Server)+"`")
		}
	}
	structured, _ := json.Marshal(result) // It holds only strings and a finite number.
	content := []jsonrpc.Value{mcp.TextBlock(string(structured))}
	if commands != nil {
		content = append(content, mcp.TextBlock("The user can see what went wrong with "+strings.Join(commands, " and ")+"."))
	}
	return jsonrpc.Object(jsonrpc.F("content", jsonrpc.Array(content...)), jsonrpc.F("structuredContent", structured))
}

// absences knows which servers are missing, and what the client's tool list says of that.
// It is safe for concurrent use.
type absences struct {
	members members

	mu        sync.Mutex
	statuses  map[*member]presence
	described string // the missing servers, as the client's tool list names them
	listed    bool   // the client has a tool list, and has not been told that it changed
}

func newAbsences(all members) *absences {
	return &absences{members: all, statuses: map[*member]presence{}}
}

// update takes a server's new status, and reports whether the client must be told to list its tools again.
func (a *absences) update(of *member, status server.Status) (outdated bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.statuses[of]
	now := presence{state: status.State, lacksTools: status.StandIn}
	a.statuses[of] = now
	switch {
	case !a.listed || status.State == server.Stopped || before.isMissing() == now.isMissing():
		return false
	case before.lacksTools != now.lacksTools:
		// A server's first tools are announced when they come, and a list that is being made names it anyway.
		return false
	case a.missing() == a.described:
		return false
	}
	a.listed = false
	return true
}

// sentence tells the model which servers are missing, or is "" if none is.
func (a *absences) sentence() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return missingSentence(a.missing())
}

// sentenceForList is like sentence, and notes that the client's tool list now says so.
func (a *absences) sentenceForList() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.described = a.missing()
	a.listed = true
	return missingSentence(a.described)
}

func missingSentence(missing string) string {
	if missing == "" {
		return ""
	}
	return fmt.Sprintf("Missing now: %s. Call %s for the cause, and tell the user rather than answer without them.", missing, upstream.StatusTool)
}

func (a *absences) missing() string {
	var missing []string
	for _, m := range a.members {
		status := a.statuses[m]
		switch {
		case !status.isMissing():
		case status.state == server.Ready:
			missing = append(missing, m.name+" (no tool list)")
		default:
			missing = append(missing, m.name+" ("+string(status.state)+")")
		}
	}
	return strings.Join(missing, ", ")
}

// A presence is the part of a server's status that says whether it is missing.
type presence struct {
	state      server.State
	lacksTools bool // the client has a list without its tools
}

// isMissing leaves out a server whose tools are listed and will soon work, as in a start or a restart.
func (p presence) isMissing() bool {
	return p.lacksTools && p.state != server.Stopped || p.state.Unwell() && p.state != server.Restarting
}
