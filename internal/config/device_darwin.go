package config

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// deviceSettings returns what device management has set for Claude Code, for the machine and for this user.
func deviceSettings(s *settings) []settingsSource {
	var sources []settingsSource
	for _, user := range []string{"", os.Getenv("USER")} {
		path := filepath.Join(s.system+"/Library/Managed Preferences", user, "com.anthropic.claudecode.plist")
		root, err := s.loadWith(path, func() (*document.Document, error) { return readPropertyList(path) })
		sources = append(sources, settingsSource{name: path, root: root, err: err})
	}
	return sources
}

func readPropertyList(path string) (*document.Document, error) {
	_, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	converted, err := exec.Command("/usr/bin/plutil", "-convert", "json", "-o", "-", "--", path).Output()
	if err != nil {
		return nil, fmt.Errorf("%s: plutil: %w", path, err)
	}
	return document.Parse(converted, document.JSON)
}
