// Httprelay runs a command for each HTTP connection, writes it each request's body and answers with
// the line that comes back. It checks nothing, and is what a plain Go program costs as an HTTP front.
package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"

	"github.com/preheat-mcp/preheat/bench/floor/child"
)

type serverKey struct{}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintf(os.Stderr, "serving http://%s/mcp\n", listener.Addr())
	front := http.Server{
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, serverKey{}, start(os.Args[1:]))
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Context().Value(serverKey{}).(http.Handler).ServeHTTP(w, r)
		}),
	}
	log.Fatal(front.Serve(listener))
}

// start returns the handler for one connection. Its process ends when this one's pipes close.
func start(argv []string) http.HandlerFunc {
	_, stdin, stdout := child.Start(argv)
	var message bytes.Buffer
	replies := bufio.NewReader(stdout)
	return func(w http.ResponseWriter, r *http.Request) {
		// A failure leaves the reply empty, which the benchmark notices.
		message.Reset()
		_, _ = message.ReadFrom(r.Body)
		message.WriteByte('\n')
		_, _ = stdin.Write(message.Bytes())
		if bytes.Contains(message.Bytes(), []byte(`"id":`)) {
			reply, _ := replies.ReadSlice('\n')
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(reply)
		}
	}
}
