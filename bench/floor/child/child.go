// Package child starts the server behind a floor's relay, with the standard library alone.
package child

import (
	"io"
	"log"
	"os/exec"
)

// Start runs argv on pipes, or ends the program.
func Start(argv []string) (server *exec.Cmd, stdin io.WriteCloser, stdout io.Reader) {
	server = exec.Command(argv[0], argv[1:]...)
	stdin, err := server.StdinPipe()
	if err == nil {
		stdout, err = server.StdoutPipe()
	}
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		log.Fatal(err)
	}
	return server, stdin, stdout
}
