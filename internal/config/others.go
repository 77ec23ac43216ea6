package config

import (
	"cmp"
	"os"
	"slices"
	"strings"
)

// This file holds the behaviours that take only a method or two.

const copilotHome = "${COPILOT_HOME:-~/.copilot}"

// copilot is the behaviour of Copilot CLI.
type copilot struct{ standard }

func (copilot) switchedOff(e Entry) bool {
	disabled := e.File.settings.at(copilotHome + "/settings.json").Get("disabledMcpServers")
	return slices.Contains(disabled.Texts(), e.Name)
}

// opencode is the behaviour of the client of that name, whose own program acts as Bun when an entry runs it.
type opencode struct{ standard }

func (opencode) serverEnvironment(e Entry) []string {
	if e.program() == "opencode" {
		return []string{"BUN_BE_BUN=1"}
	}
	return nil
}

func (opencode) confines(e Entry) string {
	if e.program() == "opencode" {
		return "opencode acts as Bun only for an entry whose command is opencode itself"
	}
	return ""
}

// goose is the behaviour of Goose.
type goose struct{ standard }

func (goose) confines(e Entry) string {
	if program := e.program(); strings.HasSuffix(program, "npx") || strings.HasSuffix(program, "uvx") {
		return "Goose checks its package for malware only while the command is npx or uvx"
	}
	if cmp.Or(os.Getenv("GOOSE_ALLOWLIST"), e.File.root().Get("GOOSE_ALLOWLIST").Text()) != "" {
		return "GOOSE_ALLOWLIST allows servers by their command"
	}
	return ""
}
