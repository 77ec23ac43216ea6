// Package config knows the agent clients: where each keeps its MCP servers, and what an entry there means.
//
// Start with [Find], or with [Read] for one file. What sets a client apart is a row in one table.
// Reading runs nothing, and one bad entry does not hide the others.
package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A Client is one agent client.
type Client struct {
	ID      string // as --client takes it
	Name    string // as its makers write it
	Desktop bool   // started from a dock or a menu, so with a short PATH

	Start, Call Timeout // one key may serve both

	MCP mcp.Client // how it behaves in a conversation, if that is known

	ToolName string // what the model sees, with SERVER and TOOL filled in; empty if not known
	MaxName  int    // the longest such name, or 0 if not known
	Shortens bool   // the client cuts a longer name down by itself
	MaxTools int    // of all servers together, or 0 if not known

	syntax    document.Syntax
	user      []string // its files, the strongest first; see [locate]
	project   []string // its files, relative to a project
	names     []string // other endings of a path that mark a file as this client's; never searched
	climbs    bool     // project files count in every folder up to the repository's root
	layered   bool     // its files merge, so one can switch another's entry on or off
	maps      []string // where the servers are, as dotted paths; mcpServers if empty
	marks     []string // keys, of the file or of an entry, that give the client away in a file of unknown place
	variables dialect
	passes    []string // the only variables that its servers inherit; all if empty

	urlWins        bool // over a command in the same entry
	untypedSSE     bool // a URL with no type speaks the old transport
	ignoresEnabled bool
}

// A Timeout is a client's limit on a server's start or on a tool call.
type Timeout struct {
	Key         string        // in the entry; empty if there is none
	Unit        time.Duration // of Key
	Unconfirmed bool          // Key is only reported: read it, suggest it, never write it
	Variable    string        // sets the limit for all servers, in milliseconds
	Default     time.Duration // 0 if not known
}

// The IDs of the clients that get special care.
const (
	ClaudeCode = "claude-code"
	codex      = "codex"
	gemini     = "gemini-cli"
	goose      = "goose"
	opencode   = "opencode"
)

const ms, second = time.Millisecond, time.Second

// Where a file's place or shape fits several rows, the first counts.
var table = []Client{
	{
		ID: ClaudeCode, Name: "Claude Code",
		MCP: mcp.Client{
			Name: "claude-code", Version: mcp.LatestLegacy, Capabilities: `{"roots":{"listChanged":true},"elicitation":{}}`,
			FallsBack: true, ReportsFailedStarts: true, MaxInstructions: 4096,
		},
		Start:    Timeout{Variable: "MCP_TIMEOUT", Default: 30 * second},
		Call:     Timeout{Key: "timeout", Unit: ms, Variable: "MCP_TOOL_TIMEOUT"},
		ToolName: "mcp__SERVER__TOOL", MaxName: 64,
		user:    []string{"${CLAUDE_CONFIG_DIR:-~}/.claude.json"},
		project: []string{".mcp.json"}, climbs: true,
		names: []string{".claude.json", "managed-mcp.json"},
		marks: []string{"projects", "alwaysLoad"}, variables: braced | keepsUnset,
	},
	{
		ID: "claude-desktop", Name: "Claude Desktop", Desktop: true,
		ToolName: "TOOL", MaxName: 64,
		user:  []string{"${APP}/Claude/claude_desktop_config.json"},
		names: []string{"claude_desktop_config.json"}, marks: []string{"preferences"},
	},
	{
		ID: codex, Name: "Codex", syntax: document.TOML,
		MCP: mcp.Client{
			Name: "codex-mcp-client", Version: "2025-06-18", Capabilities: `{"elicitation":{"form":{},"url":{}}}`,
			FallsBack: true, IgnoresListChanges: true, ListCache: "codex/tool-catalog-cache",
		},
		Start:    Timeout{Key: "startup_timeout_sec", Unit: second, Default: 30 * second},
		Call:     Timeout{Key: "tool_timeout_sec", Unit: second, Default: 300 * second},
		ToolName: "mcp__SERVER__TOOL", MaxName: 64, Shortens: true,
		user:    []string{"${CODEX_HOME:-~/.codex}/config.toml"},
		project: []string{".codex/config.toml"}, climbs: true, layered: true,
		maps:   []string{"mcp_servers"},
		passes: []string{"HOME", "LOGNAME", "PATH", "SHELL", "USER", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ"},
	},
	{
		ID: gemini, Name: "Gemini CLI",
		MCP:      mcp.Client{Name: "gemini-cli-mcp-client", Version: mcp.LatestLegacy, Capabilities: `{"roots":{"listChanged":true}}`},
		Start:    Timeout{Key: "timeout", Unit: ms, Default: 600 * second},
		Call:     Timeout{Key: "timeout", Unit: ms, Default: 600 * second},
		ToolName: "mcp_SERVER_TOOL", MaxName: 63, Shortens: true,
		user:    []string{"${GEMINI_CLI_HOME:-~}/.gemini/settings.json"},
		project: []string{".gemini/settings.json"},
		names:   []string{"gemini-cli/settings.json", "GeminiCli/settings.json"},
		marks:   []string{"mcp", "httpUrl", "trust"}, variables: braced | bare | keepsUnset, urlWins: true,
	},
	{
		ID: "antigravity", Name: "Antigravity",
		Start: Timeout{Key: "timeoutSeconds", Unit: second, Unconfirmed: true},
		Call:  Timeout{Key: "timeoutSeconds", Unit: second, Unconfirmed: true, Default: 180 * second},
		user:  []string{"~/.gemini/config/mcp_config.json"},
		names: []string{
			"antigravity/mcp_config.json", "antigravity-cli/mcp_config.json", ".agents/mcp_config.json",
			".agent/mcp_config.json", "_agents/mcp_config.json", "_agent/mcp_config.json",
		},
		marks: []string{"timeoutSeconds"}, urlWins: true, ignoresEnabled: true,
	},
	{
		ID: "cursor", Name: "Cursor", Desktop: true,
		user: []string{"~/.cursor/mcp.json"}, project: []string{".cursor/mcp.json"}, variables: editor,
	},
	{
		ID: "vscode", Name: "VS Code", Desktop: true,
		ToolName: "mcp_SERVER_TOOL", MaxName: 64, Shortens: true, MaxTools: 128,
		user:    []string{"${APP}/Code/User/mcp.json", "${APP}/Code - Insiders/User/mcp.json"},
		project: []string{".vscode/mcp.json"},
		names:   []string{"User/profiles/*/mcp.json", "User/settings.json", ".vscode/settings.json"},
		maps:    []string{"servers", "mcp.servers"}, variables: editor,
	},
	{
		ID: "copilot-cli", Name: "Copilot CLI",
		Start:    Timeout{Key: "timeout", Unit: ms, Default: 30 * second},
		Call:     Timeout{Key: "timeout", Unit: ms},
		ToolName: "SERVER-TOOL",
		user:     []string{"${COPILOT_HOME:-~/.copilot}/mcp-config.json"},
		project:  []string{".mcp.json", ".github/mcp.json"}, climbs: true,
		names: []string{"mcp-config.json"}, marks: []string{"tools"}, variables: braced | bare,
	},
	{
		ID: "windsurf", Name: "Windsurf", Desktop: true, MaxTools: 100,
		user:  []string{"~/.codeium/windsurf/mcp_config.json", "~/.codeium/mcp_config.json"},
		names: []string{"devin/mcp_config.json", ".devin/mcp_config.json"},
		marks: []string{"serverUrl"}, variables: editor, urlWins: true,
	},
	{
		ID: "zed", Name: "Zed", Desktop: true,
		Call:    Timeout{Key: "timeout", Unit: second, Default: 60 * second},
		user:    []string{"${CONFIG}/zed/settings.json"},
		project: []string{".zed/settings.json"},
		maps:    []string{"context_servers"},
	},
	{
		ID: opencode, Name: "opencode",
		MCP:      mcp.Client{Name: "opencode", Version: mcp.LatestLegacy, Capabilities: `{"roots":{}}`},
		Start:    Timeout{Key: "timeout", Unit: ms, Default: 30 * second},
		Call:     Timeout{Key: "timeout", Unit: ms, Default: 60 * second},
		ToolName: "SERVER_TOOL",
		user: []string{
			"${OPENCODE_CONFIG}",
			"${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.jsonc", "${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.json",
		},
		project: []string{"opencode.jsonc", "opencode.json"}, climbs: true, layered: true,
		maps: []string{"mcp.servers", "mcp"}, marks: []string{"environment", "$schema"}, variables: curly,
	},
	{
		ID: "cline", Name: "Cline", Desktop: true,
		Call:  Timeout{Key: "timeout", Unit: second, Default: 60 * second},
		user:  []string{"~/.cline/data/settings/cline_mcp_settings.json"},
		names: []string{"cline_mcp_settings.json"},
		marks: []string{"transport", "transportType"}, variables: editor, untypedSSE: true,
	},
	{
		ID: "roo", Name: "Roo Code", Desktop: true,
		Call:    Timeout{Key: "timeout", Unit: second, Default: 60 * second},
		user:    []string{"${APP}/Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"},
		project: []string{".roo/mcp.json"},
		names:   []string{"mcp_settings.json"}, marks: []string{"alwaysAllow"}, variables: editor,
	},
	{
		ID: "kilo", Name: "Kilo Code",
		// The key is in milliseconds in its newer files and in seconds in its older ones.
		user: []string{
			"${XDG_CONFIG_HOME:-~/.config}/kilo/kilo.jsonc", "${XDG_CONFIG_HOME:-~/.config}/kilo/kilo.json",
			"~/.kilocode/cli/global/settings/mcp_settings.json",
		},
		project: []string{".kilocode/mcp.json"},
		names:   []string{"kilo.json", "kilo.jsonc"},
		maps:    []string{"mcp", "mcpServers"}, variables: curly | editor,
	},
	{
		ID: "kiro", Name: "Kiro", Desktop: true,
		Call: Timeout{Key: "timeout", Unit: ms, Unconfirmed: true, Default: 120 * second},
		user: []string{"~/.kiro/settings/mcp.json"}, project: []string{".kiro/settings/mcp.json"},
		names: []string{".kiro/agents/*.json"}, variables: braced | keepsUnset,
	},
	{
		ID: goose, Name: "Goose", syntax: document.YAML,
		Start:    Timeout{Key: "timeout", Unit: second, Unconfirmed: true},
		Call:     Timeout{Key: "timeout", Unit: second, Default: 300 * second},
		ToolName: "SERVER__TOOL",
		user:     []string{"~/.config/goose/config.yaml", "${APPDATA}/Block/goose/config/config.yaml"},
		names:    []string{"goose/config.yaml"}, maps: []string{"extensions"},
	},
	{
		ID: "continue", Name: "Continue", Desktop: true, syntax: document.YAML,
		Start:   Timeout{Key: "connectionTimeout", Unit: ms, Default: 20 * second},
		user:    []string{"${CONTINUE_GLOBAL_DIR:-~/.continue}/config.yaml"},
		project: []string{".continue/mcpServers/*.yaml", ".continue/mcpServers/*.json"},
		marks:   []string{"schema", "connectionTimeout"}, variables: secrets,
	},
}

// unknown reads a file of the usual shape that nothing ties to a client.
var unknown = Client{
	ID: "unknown", Name: "MCP config",
	maps: []string{"mcpServers", "servers", "mcp_servers"}, variables: braced | editor | keepsUnset,
}

// ByID returns the client that --client names.
func ByID(id string) (*Client, error) {
	var known []string
	for i := range table {
		if table[i].ID == id {
			return &table[i], nil
		}
		known = append(known, table[i].ID)
	}
	return nil, fmt.Errorf("no client is called %q; give one of %s", id, strings.Join(known, ", "))
}

// MCPClients returns the clients whose behaviour in a conversation is known.
func MCPClients() mcp.Clients {
	var known mcp.Clients
	for i := range table {
		if client := table[i].MCP; client.Name != "" {
			client.ID = table[i].ID
			known = append(known, client)
		}
	}
	return known
}

// FullName returns the name under which the model sees a tool, or the tool's own if that is not known.
func (c *Client) FullName(server, tool string) string {
	if c.ToolName == "" {
		return tool
	}
	return strings.NewReplacer("SERVER", server, "TOOL", tool).Replace(c.ToolName)
}
