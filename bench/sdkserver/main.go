// Sdkserver is an echo server on the official Go SDK. It serves HTTP on a free loopback port, in the
// era that an argument names. With the argument "tuned" it leaves the SDK's defaults for the
// fastest that it allows: no schema validation, and plain JSON replies.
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
	tuned := slices.Contains(os.Args, "tuned")
	if tuned {
		server.AddTool(&mcp.Tool{Name: "echo_query", InputSchema: json.RawMessage(`{"type":"object"}`)}, rawEcho)
	} else {
		mcp.AddTool(server, &mcp.Tool{Name: "echo_query"}, typedEcho)
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: slices.Contains(os.Args, "modern"), JSONResponse: tuned})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintf(os.Stderr, "serving http://%s/mcp\n", listener.Addr())
	log.Fatal(http.Serve(listener, handler))
}

type arguments struct {
	Echo string `json:"echo"`
}

func (a arguments) result() *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: a.Echo}}}
}

// The SDK takes any for a tool without structured output.
func typedEcho(_ context.Context, _ *mcp.CallToolRequest, given arguments) (*mcp.CallToolResult, any, error) {
	return given.result(), nil, nil
}

func rawEcho(_ context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var given arguments
	err := json.Unmarshal(call.Params.Arguments, &given)
	return given.result(), err
}
