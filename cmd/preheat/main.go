// Preheat puts an MCP server's tools in an agent's first turn. Run `preheat --help`.
package main

import (
	"os"

	"github.com/preheat-mcp/preheat/internal/cli"
)

func main() { os.Exit(cli.Main()) }
