package mcp

import (
	"slices"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// A LogLevel ranks log messages by their severity. Zero means that none was given.
type LogLevel int

// LevelInfo is the level above debug.
const LevelInfo LogLevel = 2

var logLevels = [...]string{"", "debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// LogLevelOf returns the level that a JSON string names, or zero for any other value.
func LogLevelOf(name jsonrpc.Value) LogLevel {
	return LogLevel(max(slices.Index(logLevels[:], name.Text()), 0))
}

func (l LogLevel) String() string { return logLevels[l] }
