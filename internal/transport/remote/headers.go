package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/mcp/mcphttp"
	"github.com/preheat-mcp/preheat/internal/secret"
	"github.com/preheat-mcp/preheat/internal/text"
	"github.com/preheat-mcp/preheat/internal/transport"
	"github.com/preheat-mcp/preheat/internal/transport/proc"
)

// headersTimeout is how long an entry's command may take to print its headers. The clients allow as much.
const headersTimeout = 10 * time.Second

// userHeaders returns the entry's headers, with those that its command prints now in place of any of the same name.
func (e *endpoint) userHeaders(ctx context.Context) (http.Header, error) {
	headers := http.Header{}
	for _, h := range e.server.Headers {
		headers.Add(h.Name, strings.TrimSpace(h.Value))
	}
	printed, stderr, err := e.runHeadersCommand(ctx)
	for name, value := range printed {
		value = strings.TrimSpace(value)
		headers.Set(name, value)
		if secret.IsName(name) {
			e.secrets.Add(value[strings.LastIndexByte(value, ' ')+1:]) // what follows a scheme such as "Bearer"
		}
	}
	// This waits until the secrets are known, since a command may trace what it does.
	for line := range strings.Lines(stderr) {
		e.log(strings.TrimSpace(line))
	}
	if err != nil {
		return nil, fmt.Errorf("has a command for its headers that %w", err)
	}
	for name, values := range headers {
		if !mcphttp.IsToken(name) || strings.ContainsFunc(strings.Join(values, ""), isControl) {
			return nil, fmt.Errorf("%w: one of its headers has a character that HTTP does not allow", transport.ErrCannotStart)
		}
	}
	for _, ours := range []string{"Accept", "Accept-Encoding", "Content-Type"} {
		headers.Del(ours)
	}
	return headers, nil
}

func isControl(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }

// runHeadersCommand returns nothing for an entry without one. Its errors quote no output, which may hold a token.
func (e *endpoint) runHeadersCommand(ctx context.Context) (printed map[string]string, stderr string, err error) {
	if e.server.HeadersCommand == "" {
		return nil, "", nil
	}
	var out, errOut bytes.Buffer
	command := proc.Shell(e.server.HeadersCommand)
	command.Dir = e.server.Dir
	command.Env = e.server.Env
	command.Stdout = &out
	command.Stderr = &errOut
	command.WaitDelay = grace // a child of the command may hold its output open
	if err := command.Start(); err != nil {
		return nil, "", fmt.Errorf("cannot be run: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, headersTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = command.Process.Kill() })()
	err = command.Wait()
	stderr = errOut.String()
	switch {
	case ctx.Err() != nil:
		return nil, stderr, fmt.Errorf("did not end within %s", text.Duration(headersTimeout))
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, stderr, fmt.Errorf("failed with %w", err)
	}
	if err := json.Unmarshal(out.Bytes(), &printed); err != nil {
		return nil, stderr, errors.New("printed no JSON object of names and values")
	}
	return printed, stderr, nil
}
