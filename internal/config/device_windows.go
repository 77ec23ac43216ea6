package config

import (
	"golang.org/x/sys/windows/registry"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

const claudePolicyKey = `SOFTWARE\Policies\ClaudeCode`

// deviceSettings returns what device management has set for Claude Code, for this user and for the machine.
func deviceSettings(s *settings) []settingsSource {
	source := func(hiveName string, hive registry.Key) settingsSource {
		name := hiveName + `\` + claudePolicyKey
		root, err := s.loadWith(name, func() (*document.Document, error) { return readPolicyKey(hive) })
		return settingsSource{name: name, root: root, err: err}
	}
	return []settingsSource{source("HKCU", registry.CURRENT_USER), source("HKLM", registry.LOCAL_MACHINE)}
}

func readPolicyKey(hive registry.Key) (*document.Document, error) {
	key, err := registry.OpenKey(hive, claudePolicyKey, registry.QUERY_VALUE)
	if err != nil {
		return nil, err
	}
	defer key.Close()
	value, _, err := key.GetStringValue("Settings")
	if err != nil {
		return nil, err
	}
	return document.Parse([]byte(value), document.JSON)
}
