package profile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
)

// A Call is a tool that the user has allowed the profiler to call.
type Call struct {
	Server, Tool string
	Arguments    jsonrpc.Value
}

// ParseCall reads SERVER/TOOL=JSON. The arguments may be left out, and with one server so may its name.
// Its errors never quote the arguments, which may hold a secret.
func ParseCall(flag string, servers []server.Spec) (c Call, err error) {
	var names []string
	for _, s := range servers {
		names = append(names, s.Name)
		// A name may hold slashes itself, so the longest one that fits counts.
		if strings.HasPrefix(flag, s.Name+"/") && len(s.Name) > len(c.Server) {
			c.Server = s.Name
		}
	}
	tool, arguments, given := strings.Cut(strings.TrimPrefix(flag, c.Server+"/"), "=")
	if c.Server == "" && len(servers) == 1 && !strings.Contains(tool, "/") {
		c.Server = servers[0].Name
	}
	c.Tool = tool
	switch {
	case c.Server == "":
		return c, fmt.Errorf("--call %s names no server; write SERVER/TOOL=JSON with one of: %s", tool, strings.Join(names, ", "))
	case tool == "":
		return c, errors.New("--call names no tool; write SERVER/TOOL=JSON")
	case !given:
		arguments = "{}"
	}
	var line bytes.Buffer
	err = json.Compact(&line, []byte(arguments))
	if err != nil || !jsonrpc.Value(line.Bytes()).IsObject() {
		return c, fmt.Errorf(`the arguments of --call %s/%s are not a JSON object; quote them for the shell, as in '%[1]s/%[2]s={"path":"a.txt"}'`, c.Server, tool)
	}
	c.Arguments = line.Bytes()
	return c, nil
}
