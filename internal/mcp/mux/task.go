package mux

import (
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A legacy task belongs to the session that made it. A modern one belongs to whoever was told its
// id, which cannot be listed, so it needs no care here.
const (
	getTask         = "tasks/get"
	taskResult      = "tasks/result"
	cancelTask      = "tasks/cancel"
	listTasks       = "tasks/list"
	taskStatus      = "notifications/tasks/status"
	metaRelatedTask = "io.modelcontextprotocol/related-task"
)

// createdTask returns the id of the task that a reply announces, if it announces one.
func createdTask(reply jsonrpc.Message) jsonrpc.Value { return reply.Body.Get("task", "taskId") }

// startTask keeps a call open as a task, since the server still reports its progress and works on it.
func (m *Mux) startTask(c *call, id string) {
	m.tasks[id] = c
	c.answered = true
}

// noteTask closes the call of a task that a status or a result shows to have ended.
func (m *Mux) noteTask(body jsonrpc.Value) {
	id := body.Get("taskId")
	status := body.Get("status")
	switch {
	case id == nil: // A result names its task only in its metadata.
		id = body.Get(mcp.Meta, metaRelatedTask, "taskId")
	case !status.Is("completed") && !status.Is("failed") && !status.Is("cancelled"):
		return
	}
	if c := m.tasks[id.Text()]; c != nil {
		m.forget(c)
	}
}

// owner returns the client of the task whose id is in an object, or nil.
func (m *Mux) owner(task jsonrpc.Value) *Client {
	if c := m.tasks[task.Get("taskId").Text()]; c != nil {
		return c.client
	}
	return nil
}

// requestOnTask lets a legacy client reach only the tasks that it made.
func (c *Client) requestOnTask(msg jsonrpc.Message) {
	if msg.Body.Get(mcp.Meta, mcp.MetaVersion) == nil && c.mux.owner(msg.Body) != c {
		c.deliver(jsonrpc.NewError(msg.ID, jsonrpc.CodeInvalidParams, "Task not found", nil))
		return
	}
	c.forward(msg)
}

// ownTasks leaves in a page of tasks/list only the client's own.
func (m *Mux) ownTasks(c *Client, page jsonrpc.Value) jsonrpc.Value {
	all := page.Get("tasks")
	if !all.IsArray() {
		return page
	}
	var own []jsonrpc.Value
	for task := range all.Items() {
		if m.owner(task) == c {
			own = append(own, task)
		}
	}
	return page.Set(jsonrpc.Array(own...), "tasks")
}

func (m *Mux) routeTaskStatus(msg jsonrpc.Message) {
	m.owner(msg.Body).deliver(msg)
	m.noteTask(msg.Body)
}

func (c *Client) cancelTasks() {
	m := c.mux
	for id, task := range m.tasks {
		if task.client != c {
			continue
		}
		delete(m.tasks, id)
		if _, running := m.calls.Get(task.id); running {
			m.requestOfServer(cancelTask, jsonrpc.Object(jsonrpc.F("taskId", jsonrpc.String(id))))
		}
	}
}
