package preheat_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/preheat-mcp/preheat"
)

// The official SDK's client uses all the servers over one connection.
func Example() {
	gateway, err := preheat.Open(preheat.Options{Servers: []preheat.Server{
		{Name: "files", Command: serverCommand("files", 0)},
		{Name: "search", Command: serverCommand("search", 100*time.Millisecond)},
	}})
	if err != nil {
		log.Panic(err)
	}
	defer gateway.Close()

	conn, err := gateway.Dial()
	if err != nil {
		log.Panic(err)
	}
	ctx := context.Background()
	client := mcp.NewClient(&mcp.Implementation{Name: "my-agent", Version: "1"}, nil)
	session, err := client.Connect(ctx, &mcp.IOTransport{Reader: conn, Writer: conn}, nil)
	if err != nil {
		log.Panic(err)
	}
	defer session.Close()

	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			log.Panic(err)
		}
		fmt.Println(tool.Name)
	}
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "search__search_query"})
	if err != nil {
		log.Panic(err)
	}
	if text, ok := result.Content[0].(*mcp.TextContent); ok {
		fmt.Println(text.Text)
	}
	// Output:
	// files__files_query
	// search__search_query
	// preheat_status
	// search: ok
}

// A turn waits for the servers that it needs, and learns which ones did not come.
func ExampleGateway_Await() {
	gateway, err := preheat.Open(preheat.Options{Servers: []preheat.Server{
		{Name: "files", Command: serverCommand("files", 0)},
		{Name: "browser", Command: serverCommand("browser", time.Hour)},
	}})
	if err != nil {
		log.Panic(err)
	}
	defer gateway.Close()

	result, err := gateway.Await(context.Background(), "files")
	fmt.Println(result.Ready, err)

	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	result, err = gateway.Await(ctx)
	if errors.Is(err, preheat.ErrMissing) {
		fmt.Println(result.Missing[0].Server, "is", result.Missing[0].State)
	}
	// Output:
	// [files] <nil>
	// browser is starting
}

func ExampleGateway_Watch() {
	gateway, err := preheat.Open(preheat.Options{Servers: []preheat.Server{{Name: "db", Command: []string{"no-such-server"}}}})
	if err != nil {
		log.Panic(err)
	}
	defer gateway.Close()

	for status := range gateway.Watch(context.Background()) {
		if status.State == preheat.Failed {
			fmt.Println(status.Server, status.State)
			break
		}
	}
	// Output: db failed
}
