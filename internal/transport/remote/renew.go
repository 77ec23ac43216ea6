package remote

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/preheat-mcp/preheat/internal/transport/proc"
	"github.com/preheat-mcp/preheat/internal/transport/remote/oauth"
)

// RenewFlag makes `preheat login` run [ServeRenewal]. It is not for users.
const RenewFlag = "renew-for-session"

// helperTimeout is longer than all the waits of one renewal together.
const helperTimeout = 2 * time.Minute

// ServeRenewal renews one login for the session that started this process.
func ServeRenewal(ctx context.Context, in io.Reader, out io.Writer) error {
	return oauth.ServeRenewal(ctx, in, out, newTransport())
}

// renewalHelper runs each renewal in a detached preheat process, which the client's signals do not reach.
// It is nil if there is no executable.
func renewalHelper(executable string) oauth.Helper {
	if executable == "" {
		return nil
	}
	return func(request []byte) []byte {
		response, _ := runDetached([]string{executable, "login", "--" + RenewFlag}, request) // oauth takes no answer for a failure
		return response
	}
}

// runDetached gives a detached program its input, and returns its output.
func runDetached(argv []string, input []byte) ([]byte, error) {
	childIn, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer in.Close()
	out, childOut, err := os.Pipe()
	if err != nil {
		_ = childIn.Close()
		return nil, err
	}
	defer out.Close()
	err = proc.StartDetached(argv, os.Environ(), "", childIn, childOut)
	_ = childIn.Close()
	_ = childOut.Close()
	if err != nil {
		return nil, err
	}
	_ = out.SetReadDeadline(time.Now().Add(helperTimeout)) // Windows has no deadlines for pipes
	if _, err := in.Write(input); err != nil {
		return nil, err
	}
	return io.ReadAll(out)
}
