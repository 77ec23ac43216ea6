// Sdkserver is an echo server on the official Go SDK, set up to be as fast as that allows:
// no schema validation, and plain JSON replies. It serves HTTP on a free loopback port, in
// the era that its argument names.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "echo", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "echo_query", InputSchema: json.RawMessage(`{"type":"object"}`)}, echo)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: slices.Contains(os.Args, "modern"), JSONResponse: true})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintf(os.Stderr, "serving http://%s/mcp\n", listener.Addr())
	log.Fatal(http.Serve(listener, handler))
}

func echo(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var arguments struct {
		Echo string `json:"echo"`
	}
	err := json.Unmarshal(call.Params.Arguments, &arguments)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: arguments.Echo}}}, err
}
