//go:build !darwin && !windows

package config

// deviceSettings returns what device management has set for Claude Code, which reads none on this system.
func deviceSettings(*settings) []settingsSource { return nil }
