// Relay runs a command and copies bytes to and from it, without looking at them.
// It is what standing between a client and a server costs a plain Go program.
package main

import (
	"io"
	"os"

	"github.com/preheat-mcp/preheat/bench/floor/child"
)

func main() {
	server, stdin, stdout := child.Start(os.Args[1:])
	go func() {
		relay(stdin, os.Stdin)
		_ = stdin.Close()
	}()
	relay(os.Stdout, stdout)
	_ = server.Wait()
}

// relay hides the files behind plain interfaces, so that the bytes pass through this process.
func relay(to io.Writer, from io.Reader) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 64<<10))
}
