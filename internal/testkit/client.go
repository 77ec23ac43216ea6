package testkit

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A Client holds a conversation with a process over its real pipes, from the test's goroutine.
// A line of output that is not JSON-RPC in UTF-8 fails the test. Messages that a wait passes over stay for later ones.
type Client struct {
	Cmd *exec.Cmd

	t      testing.TB
	stdin  io.WriteCloser
	exited chan struct{}
	lastID int64
	meta   jsonrpc.Value // goes with every request after Discover

	mu      sync.Mutex
	changed chan struct{} // signalled on a new message and at the end of output
	inbox   []jsonrpc.Message
	garbage []string
	ended   bool
	stderr  bytes.Buffer
}

// Start starts cmd, which is stopped when the test ends.
func Start(t testing.TB, cmd *exec.Cmd) *Client {
	t.Helper()
	c := &Client{Cmd: cmd, t: t, exited: make(chan struct{}), changed: make(chan struct{}, 1)}
	stdout, childEnd, err := os.Pipe()
	if err == nil {
		defer childEnd.Close()
		c.stdin, err = cmd.StdinPipe()
	}
	cmd.Stdout = childEnd
	cmd.WaitDelay = time.Second
	if cmd.Stderr == nil {
		cmd.Stderr = stderrOf{c}
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	go c.read(stdout)
	go func() {
		defer close(c.exited)
		_ = cmd.Wait() // Wait reports the status
	}()
	t.Cleanup(func() {
		c.stop()
		_ = stdout.Close()
	})
	return c
}

func (c *Client) stop() {
	c.CloseInput()
	select {
	case <-c.exited:
	case <-time.After(10 * time.Second):
		c.Kill()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, line := range c.garbage {
		c.t.Errorf("stdout had a line that is not JSON-RPC in UTF-8: %q", line)
	}
	if c.t.Failed() && c.stderr.Len() > 0 {
		c.t.Logf("stderr of %v:\n%s", c.Cmd.Args[1:], text.Clip(c.stderr.String(), 8<<10))
	}
}

type stderrOf struct{ *Client }

func (s stderrOf) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stderr.Write(b)
}

func (c *Client) read(stdout io.Reader) {
	lines := bufio.NewReader(stdout)
	for ended := false; !ended; {
		line, err := lines.ReadBytes('\n')
		ended = err != nil
		m, err := jsonrpc.Parse(line)
		c.mu.Lock()
		c.ended = ended
		// Parse mends bad bytes, which a strict client would not.
		if err == nil && utf8.Valid(line) {
			c.inbox = append(c.inbox, m)
		} else if !ended {
			c.garbage = append(c.garbage, text.Clip(string(line), 200))
		}
		c.mu.Unlock()
		select {
		case c.changed <- struct{}{}:
		default:
		}
	}
}

// Send writes one line as it is.
func (c *Client) Send(line string) {
	c.t.Helper()
	if _, err := io.WriteString(c.stdin, line+"\n"); err != nil {
		c.t.Fatalf("send %s: %v", text.Clip(line, 200), err)
	}
}

// Await takes the first message that matches, waiting for it if need be.
func (c *Client) Await(what string, matches func(jsonrpc.Message) bool) jsonrpc.Message {
	c.t.Helper()
	for limit := time.After(Patience); ; {
		c.mu.Lock()
		if i := slices.IndexFunc(c.inbox, matches); i >= 0 {
			defer c.mu.Unlock()
			m := c.inbox[i]
			c.inbox = slices.Delete(c.inbox, i, i+1)
			return m
		}
		ended := c.ended
		c.mu.Unlock()
		if ended {
			c.t.Fatalf("the output ended before %s; unread:\n%s", what, c.unread())
		}
		select {
		case <-c.changed:
		case <-limit:
			c.t.Fatalf("waited %v in vain for %s; unread:\n%s", Patience, what, c.unread())
		}
	}
}

func (c *Client) unread() (lines string) {
	for _, m := range c.Unread() {
		lines += text.Clip(string(m.Bytes()), 300) + "\n"
	}
	return lines
}

// Unread returns the messages that have come and that no wait has taken.
func (c *Client) Unread() []jsonrpc.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.inbox)
}

// Next takes the next message of any kind.
func (c *Client) Next() jsonrpc.Message {
	c.t.Helper()
	return c.Await("any message", func(jsonrpc.Message) bool { return true })
}

// Reply takes the reply whose id is written as this JSON.
func (c *Client) Reply(id string) jsonrpc.Message {
	c.t.Helper()
	return c.Await("the reply to "+id, func(m jsonrpc.Message) bool { return m.IsReply() && string(m.ID) == id })
}

// Expect takes the next notification or request of a method.
func (c *Client) Expect(method string) jsonrpc.Message {
	c.t.Helper()
	return c.Await(method, func(m jsonrpc.Message) bool { return m.Method == method })
}

// Stderr returns what the process has written there so far.
func (c *Client) Stderr() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stderr.String()
}

// CloseInput closes the process's stdin.
func (c *Client) CloseInput() { _ = c.stdin.Close() }

// Kill ends the process at once, and none of its children.
func (c *Client) Kill() {
	_ = c.Cmd.Process.Kill() // it may have ended by itself
	<-c.exited
}

// Wait waits for the process to end and returns its exit status, or -1 after a signal.
func (c *Client) Wait() int {
	c.t.Helper()
	select {
	case <-c.exited:
	case <-time.After(Patience):
		c.t.Fatalf("%v did not end within %v", c.Cmd.Args, Patience)
	}
	return c.Cmd.ProcessState.ExitCode()
}

// Close ends the session as a client would, and returns the exit status.
func (c *Client) Close() int {
	c.t.Helper()
	c.CloseInput()
	return c.Wait()
}
