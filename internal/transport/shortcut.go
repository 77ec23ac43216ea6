package transport

import "errors"

// ErrShortcutFailed means that a program which ran in place of the server's command has failed before
// it said anything. The next dial runs the command as it is written, so the start has not failed yet.
var ErrShortcutFailed = errors.New("failed without its launcher")
