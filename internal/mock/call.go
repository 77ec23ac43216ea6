package mock

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

const argumentsHelp = `Arguments of a call, in the order in which they act:
  stdout, stderr    print this line there
  notify            send a notification of this method, with "params"
  sleep_ms          take this much longer
  progress          report progress this many times meanwhile, if there is a token
  crash             exit with this status instead of answering
  hang              true: never answer this call
  freeze            true: never read stdin again
  ask               send the client a request of this method, with "params", and return its reply
  echo              return this value
  env               return this environment variable
  pid, cwd          true: return the process id, the working folder
  size              return this many bytes, filled as "fill" says: plain, escaped or json`

// arguments are what [argumentsHelp] describes. They point into the request.
type arguments struct {
	stdout, stderr, notify, params, sleep, progress, crash, hang, freeze jsonrpc.Value
	ask, echo, env, pid, cwd, size, fill, path                           jsonrpc.Value
}

func readArguments(object jsonrpc.Value) (a arguments) {
	for name, value := range object.Members() {
		switch string(name[1 : len(name)-1]) {
		case "stdout":
			a.stdout = value
		case "stderr":
			a.stderr = value
		case "notify":
			a.notify = value
		case "params":
			a.params = value
		case "sleep_ms":
			a.sleep = value
		case "progress":
			a.progress = value
		case "crash":
			a.crash = value
		case "hang":
			a.hang = value
		case "freeze":
			a.freeze = value
		case "ask":
			a.ask = value
		case "echo":
			a.echo = value
		case "env":
			a.env = value
		case "pid":
			a.pid = value
		case "cwd":
			a.cwd = value
		case "size":
			a.size = value
		case "fill":
			a.fill = value
		case "path":
			a.path = value
		}
	}
	return a
}

// call answers on the reader's goroutine where nothing has to be waited for.
func (s *server) call(m jsonrpc.Message, era mcp.Era) {
	if name := m.Body.Get("name"); !s.offers(name) {
		s.out.Send(invalid(m, "unknown tool "+string(name)))
		return
	}
	a := readArguments(m.Body.Get("arguments"))
	printLine(s.stdout, a.stdout.Text())
	printLine(s.stderr, a.stderr.Text())
	if a.notify != nil {
		s.notify(jsonrpc.NewNotification(a.notify.Text(), a.params), era)
	}
	switch {
	case a.freeze.IsTrue():
		s.out.Flush()
		time.Sleep(forever)
	case s.Tool == 0 && a.sleep == nil && a.progress == nil && a.hang == nil && a.ask == nil:
		s.out.Send(s.finishCall(s.inputEnded, m, a, era))
	default:
		begun := time.Now()
		s.answerLater(m, func(ctx context.Context, m jsonrpc.Message) jsonrpc.Message {
			a := readArguments(m.Body.Get("arguments"))
			if !s.work(ctx, begun, a, m.Body.Get(mcp.Meta, mcp.MetaProgressToken)) {
				return jsonrpc.Message{}
			}
			return s.finishCall(ctx, m, a, era)
		})
	}
}

// work spends the call's time and reports whether it got to the end.
func (s *server) work(ctx context.Context, begun time.Time, a arguments, token jsonrpc.Value) bool {
	extra, _ := a.sleep.Float()
	total := s.Tool + time.Duration(extra*float64(time.Millisecond))
	steps, _ := a.progress.Int()
	for step := int64(1); token != nil && step <= steps; step++ {
		if !sleepUntil(ctx, begun.Add(total/time.Duration(steps+1)*time.Duration(step))) {
			return false
		}
		s.sendNow(jsonrpc.NewNotification(mcp.Progress, jsonrpc.Object(
			jsonrpc.F(mcp.MetaProgressToken, token), jsonrpc.F("progress", jsonrpc.Int(step)), jsonrpc.F("total", a.progress))))
	}
	if a.hang.IsTrue() {
		total += forever
	}
	return sleepUntil(ctx, begun.Add(total))
}

func (s *server) finishCall(ctx context.Context, m jsonrpc.Message, a arguments, era mcp.Era) jsonrpc.Message {
	if status, ok := a.crash.Int(); ok {
		_ = s.out.Finish() // earlier replies were given, whatever becomes of them
		os.Exit(int(status))
	}
	var answer jsonrpc.Value
	if a.ask != nil && era == mcp.Legacy {
		answer = s.ask(ctx, a.ask.Text(), a.params)
	} else if a.ask != nil {
		answer = m.Body.Get("inputResponses", "ask")
		if answer == nil {
			request := jsonrpc.Object(jsonrpc.F("method", a.ask), jsonrpc.F("params", a.params))
			result := jsonrpc.Value(`{"resultType":"input_required","requestState":"asked"}`)
			return jsonrpc.NewResult(m.ID, result.Set(request, "inputRequests", "ask"))
		}
	}
	return jsonrpc.NewResult(m.ID, era.Finish(s.result(m, a, answer)))
}

// result holds one line of text for each thing that was asked for.
func (s *server) result(m jsonrpc.Message, a arguments, answer jsonrpc.Value) jsonrpc.Value {
	if size, ok := a.size.Int(); ok {
		return s.payload(size, cmp.Or(a.fill.Text(), "plain"))
	}
	if name := m.Body.Get("name"); s.Weight != "" && s.ToolsFile == "" {
		return runFileTool(name.Text(), s.Root, a.path.Text())
	}
	var lines []string
	if answer != nil {
		lines = append(lines, string(answer))
	}
	if a.echo.IsString() {
		lines = append(lines, a.echo.Text())
	} else if a.echo != nil {
		lines = append(lines, string(a.echo))
	}
	if a.env != nil {
		lines = append(lines, os.Getenv(a.env.Text()))
	}
	if a.pid.IsTrue() {
		lines = append(lines, strconv.Itoa(os.Getpid()))
	}
	if a.cwd.IsTrue() {
		dir, _ := os.Getwd() // "" when it is gone
		lines = append(lines, dir)
	}
	if lines == nil {
		return s.ok
	}
	result := mcp.TextResult(strings.Join(lines, "\n"))
	if a.echo != nil && !a.echo.IsString() {
		return result.Set(a.echo, "structuredContent", "echo")
	}
	return result
}
