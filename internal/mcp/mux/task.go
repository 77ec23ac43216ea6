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

// startTask reports whether reply made c a task. Such a call stays open, for its progress and as a cause.
func (m *Mux) startTask(c *call, reply jsonrpc.Message) bool {
	id := reply.Body.Get("task", "taskId")
	if !id.IsString() {
		return false
	}
	m.tasks[id.Text()], c.answered = c, true
	return true
}

// noteTask closes the call of a task that a status or a result shows to have ended.
func (m *Mux) noteTask(body jsonrpc.Value) {
	id, status := body.Get("taskId"), body.Get("status")
	if related := body.Get(mcp.Meta, metaRelatedTask, "taskId"); id == nil {
		id = related
	} else if !status.Is("completed") && !status.Is("failed") && !status.Is("cancelled") {
		return
	}
	if c := m.tasks[id.Text()]; c != nil {
		m.forget(c)
	}
}

func (m *Mux) owner(task jsonrpc.Value) *Client {
	if c := m.tasks[task.Get("taskId").Text()]; c != nil {
		return c.client
	}
	return nil
}

func (c *Client) reachTask(msg jsonrpc.Message) {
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
		if delete(m.tasks, id); m.calls[task.id] != nil {
			m.requestOfServer(cancelTask, jsonrpc.Object(jsonrpc.F("taskId", jsonrpc.String(id))))
		}
	}
}
