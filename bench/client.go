package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/text"
)

// lifetime bounds a process, so that one which never answers fails its suite.
const lifetime = 2 * time.Minute

// A client talks to one process with blocking reads and writes, on its caller's goroutine.
// It parses nothing while the clock runs, so that microseconds show.
type client struct {
	lab      *lab
	cmd      *exec.Cmd
	name     string
	stdin    io.WriteCloser
	stdout   io.ReadCloser
	lines    *bufio.Reader
	request  []byte // reused
	lastID   int64
	watchdog *time.Timer
	left     bool
}

// spawn starts a process whose input is closed when the suite ends, if not before.
func (l *lab) spawn(argv ...string) *client {
	c := &client{lab: l, name: strings.Join(argv, " "), cmd: l.command(argv...)}
	childIn, stdin, err := os.Pipe()
	check(err)
	defer childIn.Close()
	stdout, childOut, err := os.Pipe()
	check(err)
	defer childOut.Close()
	// Asking for a descriptor makes it blocking, which takes the runtime's poller out of every read.
	stdin.Fd()
	stdout.Fd()
	c.cmd.Stdin = childIn
	c.cmd.Stdout = childOut
	c.stdin = stdin
	c.stdout = stdout
	c.lines = bufio.NewReaderSize(stdout, 64<<10)
	check(c.cmd.Start())
	c.watchdog = time.AfterFunc(lifetime, func() { _ = c.cmd.Process.Kill() })
	l.clients = append(l.clients, c)
	return c
}

// leave ends the session without waiting for the process.
func (c *client) leave() {
	if c.left {
		return
	}
	c.left = true
	_ = c.stdin.Close()
	c.lab.leaving.Go(func() {
		_, _ = c.lines.WriteTo(io.Discard)
		_ = c.cmd.Wait() // some are killed on purpose
		c.watchdog.Stop()
		_ = c.stdout.Close()
		c.lines = nil
	})
}

// close ends the session and waits until all that was told to go has gone.
func (c *client) close() {
	c.leave()
	c.lab.leaving.Wait()
}

// frame returns a request as one line, which holds until the next.
func (c *client) frame(method string, params jsonrpc.Value) []byte {
	c.lastID++
	c.request = append(c.request[:0], `{"jsonrpc":"2.0","id":`...)
	c.request = strconv.AppendInt(c.request, c.lastID, 10)
	c.request = append(c.request, `,"method":"`...)
	c.request = append(c.request, method...)
	c.request = append(c.request, `","params":`...)
	c.request = append(c.request, params...)
	c.request = append(c.request, "}\n"...)
	return c.request
}

func (c *client) send(method string, params jsonrpc.Value) {
	must(c.stdin.Write(c.frame(method, params)))
}

// line returns the next line of output, which holds until the next.
func (c *client) line() ([]byte, error) {
	line, err := c.lines.ReadSlice('\n')
	if err != bufio.ErrBufferFull { //nolint:errorlint // bufio returns it bare, and this path is timed
		return line, err
	}
	// From now on the buffer holds any result whole, so that none is copied.
	c.lines = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(line), c.stdout), 16<<20)
	return c.lines.ReadSlice('\n')
}

// reply returns the next line that is a reply.
func (c *client) reply() []byte {
	for {
		line, err := c.line()
		if err != nil {
			check(fmt.Errorf("%v gave no reply: %w", c.name, err))
		}
		if !bytes.Contains(line[:min(len(line), 48)], []byte(`"method":`)) {
			return line
		}
	}
}

// result parses a reply that must be a success. It is for when the clock has stopped.
func result(reply []byte) jsonrpc.Value {
	m, err := jsonrpc.Parse(reply)
	if err != nil || m.Kind != jsonrpc.Result || m.Body.Get("isError").IsTrue() {
		check(fmt.Errorf("the reply is no success: %s", text.Clip(string(reply), 400)))
	}
	return m.Body
}

func callParams(tool, arguments string) jsonrpc.Value {
	return jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(tool)), jsonrpc.F("arguments", jsonrpc.Value(arguments)))
}

// call times one call, which must succeed.
func (c *client) call(params jsonrpc.Value) float64 {
	start := time.Now()
	c.send(mcp.CallTool, params)
	reply := c.reply()
	took := since(start)
	result(reply)
	return took
}

// introduction returns the handshake of the benchmark's client, which declares no capabilities and so no roots.
func introduction(version string) handshake.Request {
	return handshake.NewRequest(version, jsonrpc.EmptyObject, jsonrpc.Value(`{"name":"bench","version":"1"}`))
}

// askForTools finishes the handshake and asks for the tools.
func (c *client) askForTools() {
	const initialized = `{"jsonrpc":"2.0","method":"` + mcp.Initialized + "\"}\n"
	c.reply()
	must(io.WriteString(c.stdin, initialized))
	c.send(mcp.Tools.Method(), jsonrpc.EmptyObject)
}

// A session is a client's connections to all the processes of a route.
type session struct {
	clients  []*client
	launched time.Time
	toolsMS  float64 // from the launch until every list had come
	lists    [][]byte
}

// open starts a route as a non-blocking client does, and lists every tool.
func (l *lab) open(r route) *session {
	s := l.launch(r)
	s.list()
	return s
}

func (l *lab) launch(r route) *session {
	params := introduction(mcp.LatestLegacy).Params
	s := &session{launched: time.Now()}
	for _, argv := range r {
		c := l.spawn(argv...)
		c.send(mcp.Initialize, params)
		s.clients = append(s.clients, c)
	}
	return s
}

// list goes through the processes in order, which costs nothing as long as the slowest is last.
func (s *session) list() {
	for _, c := range s.clients {
		c.askForTools()
	}
	for _, c := range s.clients {
		s.lists = append(s.lists, c.reply())
	}
	s.toolsMS = since(s.launched)
}

// callAtOnce calls the last process as soon as that has listed its tools, whatever the others do
// meanwhile. It returns the time from the launch until the result.
func (s *session) callAtOnce(call jsonrpc.Value) (took float64) {
	sideBySide(s.clients, func(c *client) {
		c.askForTools()
		result(c.reply())
		if c == s.last() {
			c.call(call)
			took = since(s.launched)
		}
	})
	return took
}

// expectTools checks the lists, before anything else is read. The gateway's own tool does not count.
func (s *session) expectTools(want int) {
	for _, list := range s.lists {
		for tool := range result(list).Get("tools").Items() {
			if !tool.Get("name").Is("preheat_status") {
				want--
			}
		}
	}
	if want != 0 {
		check(fmt.Errorf("%v listed %d tools too few", s.last().name, want))
	}
}

func (s *session) last() *client { return s.clients[len(s.clients)-1] }

func (s *session) leave() {
	for _, c := range s.clients {
		c.leave()
	}
}

func (s *session) close() {
	s.leave()
	s.last().close()
}
