package config

import (
	"time"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// ClaudeCode is the ID of the one client for which preheat installs hooks.
const ClaudeCode = "claude-code"

const (
	ms     = time.Millisecond
	second = time.Second
)

// table has a row for each client. Where a file's place or shape fits several rows, the first counts.
var table = []Client{
	{
		ID: ClaudeCode, Name: "Claude Code",
		MCP: mcp.Client{
			Name: "claude-code", Version: mcp.LatestLegacy, Capabilities: `{"roots":{"listChanged":true},"elicitation":{}}`,
			FallsBack: true, ReportsFailedStarts: true, MaxInstructions: 4096,
			SessionVariable: "CLAUDE_CODE_SESSION_ID",
		},
		Start:    Timeout{Variable: "MCP_TIMEOUT", Default: 30 * second},
		Call:     Timeout{Key: "timeout", Unit: ms, Variable: "MCP_TOOL_TIMEOUT"},
		ToolName: "mcp__SERVER__TOOL", MaxName: 64, DefersTools: true,
		ShellPrefix: "CLAUDE_CODE_SHELL_PREFIX", RemoteCache: "MCP_DISCOVERY_CACHE",
		user:    []string{claudeState},
		project: []string{".mcp.json"}, climbs: wholeDisk,
		names: []string{".claude.json", "managed-mcp.json"},
		marks: []string{"projects", "alwaysLoad"}, localScope: true,
		ignores: []string{"disabled", "enabled", "cwd"}, untypedURL: needsType,
		variables: braced | keepsUnset | keepsEmpty, redirect: "http://localhost/callback",
		special: claude{},
	},
	{
		ID: "claude-desktop", Name: "Claude Desktop", Desktop: true,
		ToolName: "TOOL", MaxName: 64,
		user: []string{
			"${LOCALAPPDATA}/Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json",
			"${APP}/Claude/claude_desktop_config.json",
		},
		names: []string{"claude_desktop_config.json"}, marks: []string{"preferences"},
	},
	{
		ID: "codex", Name: "Codex", syntax: document.TOML,
		MCP: mcp.Client{
			Name: "codex-mcp-client", Version: "2025-06-18", Capabilities: `{"elicitation":{"form":{},"url":{}}}`,
			FallsBack: true, IgnoresListChanges: true, LeavesServersRunning: true, ListCache: "codex/tool-catalog-cache",
		},
		Start:    Timeout{Key: "startup_timeout_sec", Unit: second, Default: 30 * second, millisKey: "startup_timeout_ms"},
		Call:     Timeout{Key: "tool_timeout_sec", Unit: second, Default: 300 * second},
		TurnWait: Timeout{Key: "mcp_optional_startup_grace_ms", Unit: ms, Default: second},
		ToolName: "mcp__SERVER__TOOL", MaxName: 64, Shortens: true, DefersTools: true,
		Merges:  true,
		user:    []string{codexConfig},
		project: []string{".codex/config.toml"}, climbs: repository,
		names:    []string{"*.config.toml"},
		maps:     []string{"mcp_servers"},
		passes:   []string{"HOME", "LOGNAME", "PATH", "SHELL", "USER", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ"},
		redirect: "http://127.0.0.1/callback",
		special:  codex{},
	},
	{
		ID: "gemini-cli", Name: "Gemini CLI",
		MCP:      mcp.Client{Name: "gemini-cli-mcp-client", Version: mcp.LatestLegacy, Capabilities: `{"roots":{"listChanged":true}}`},
		Start:    Timeout{Key: "timeout", Unit: ms, Default: 600 * second},
		Call:     Timeout{Key: "timeout", Unit: ms, Default: 600 * second},
		ToolName: "mcp_SERVER_TOOL", MaxName: 63, Shortens: true,
		WaitsForServers: true, OnlyInitializes: true,
		user:    []string{geminiHome + "/settings.json"},
		project: []string{".gemini/settings.json"},
		names:   []string{"gemini-cli/settings.json", "GeminiCli/settings.json"},
		marks:   []string{"mcp", "httpUrl", "trust"}, variables: braced | bare | keepsUnset, urlWins: true,
		hidesSecrets: true, redirect: "http://localhost/oauth/callback",
		special: gemini{},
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
		marks: []string{"timeoutSeconds"}, urlWins: true, ignores: []string{"enabled"},
	},
	{
		ID: "cursor", Name: "Cursor", Desktop: true, Splits: true,
		user: []string{"~/.cursor/mcp.json"}, project: []string{".cursor/mcp.json"}, variables: editor,
	},
	{
		ID: "vscode", Name: "VS Code", Desktop: true,
		ToolName: "mcp_SERVER_TOOL", MaxName: 64, Shortens: true, MaxTools: 128,
		user: []string{"${APP}/Code/User/mcp.json", "${APP}/Code - Insiders/User/mcp.json"}, syncs: true,
		project: []string{".vscode/mcp.json"},
		names:   []string{"User/profiles/*/mcp.json", "User/settings.json", ".vscode/settings.json"},
		maps:    []string{"servers", "mcp.servers"}, variables: editor,
	},
	{
		ID: "copilot-cli", Name: "Copilot CLI",
		Start:    Timeout{Key: "timeout", Unit: ms, Default: 30 * second},
		Call:     Timeout{Key: "timeout", Unit: ms},
		ToolName: "SERVER-TOOL",
		user:     []string{copilotHome + "/mcp-config.json"},
		project:  []string{".mcp.json", ".github/mcp.json"}, climbs: repository,
		names: []string{"mcp-config.json"}, marks: []string{"tools"}, variables: braced | bare,
		special: copilot{},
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
		ID: "opencode", Name: "opencode",
		MCP:             mcp.Client{Name: "opencode", Version: mcp.LatestLegacy, Capabilities: `{"roots":{}}`},
		Start:           Timeout{Key: "timeout", Unit: ms, Default: 30 * second, nestedKey: "timeout.startup"},
		Call:            Timeout{Key: "timeout", Unit: ms, Default: 60 * second, nestedKey: "timeout.request"},
		ToolName:        "SERVER_TOOL",
		WaitsForServers: true, OnlyInitializes: true, Merges: true,
		overProject: []string{
			"${OPENCODE_CONFIG_DIR}/opencode.jsonc", "${OPENCODE_CONFIG_DIR}/opencode.json",
			"~/.opencode/opencode.jsonc", "~/.opencode/opencode.json",
		},
		user: []string{
			"${OPENCODE_CONFIG}",
			"${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.jsonc", "${XDG_CONFIG_HOME:-~/.config}/opencode/opencode.json",
			"${XDG_CONFIG_HOME:-~/.config}/opencode/config.json",
		},
		project: []string{".opencode/opencode.jsonc", ".opencode/opencode.json", "opencode.jsonc", "opencode.json"}, climbs: repository,
		maps: []string{"mcp.servers", "mcp"}, marks: []string{"environment", "$schema"}, variables: curly,
		redirect: "http://127.0.0.1:19876/mcp/oauth/callback",
		special:  opencode{},
	},
	{
		ID: "cline", Name: "Cline", Desktop: true,
		Start: Timeout{Key: "timeout", Unit: second, Default: 3 * second},
		Call:  Timeout{Key: "timeout", Unit: second, Default: 60 * second},
		user: []string{
			"${CLINE_MCP_SETTINGS_PATH}|${CLINE_DATA_DIR}/settings/cline_mcp_settings.json|" +
				"${CLINE_DIR:-~/.cline}/data/settings/cline_mcp_settings.json",
		},
		names: []string{"cline_mcp_settings.json"},
		marks: []string{"transport", "transportType"}, variables: editor, untypedURL: meansSSE,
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
		ID: "goose", Name: "Goose", syntax: document.YAML,
		Start:    Timeout{Key: "timeout", Unit: second, Unconfirmed: true},
		Call:     Timeout{Key: "timeout", Unit: second, Default: 300 * second},
		ToolName: "SERVER__TOOL",
		user:     []string{"~/.config/goose/config.yaml", "${APPDATA}/Block/goose/config/config.yaml"},
		names:    []string{"goose/config.yaml"}, maps: []string{"extensions"}, variables: ownEnvInRequests,
		special: goose{},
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
