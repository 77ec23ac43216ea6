package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// A Policy is the rules on this machine that allow or deny a client's servers.
// Most go by the command, and would judge a wrapped entry differently.
type Policy struct {
	rules []rule
}

// A rule covers the entries with one name, or with one command line, or with both, or else all.
type rule struct {
	name    string
	command []string
	anyArgs bool // the command is only the program
	reason  string
}

// PolicyOf reads the rules that apply to a file's entries. System is the root of the machine's
// own folders: empty, except in tests.
func PolicyOf(f *File, system string) Policy {
	var p Policy
	switch f.Client.ID {
	case ClaudeCode:
		p.readClaude(f, system)
	case codex:
		p.readCodex(system)
	case goose:
		if cmp.Or(os.Getenv("GOOSE_ALLOWLIST"), f.Document.Root.Get("GOOSE_ALLOWLIST").Text()) != "" {
			p.rules = append(p.rules, rule{reason: "GOOSE_ALLOWLIST allows servers by their command"})
		}
	}
	return p
}

func byOS(linux, macOS, windows string) string {
	switch runtime.GOOS {
	case "darwin":
		return macOS
	case "windows":
		return windows
	}
	return linux
}

func (p *Policy) readCodex(system string) {
	path := filepath.Join(system+byOS("/etc/codex", "/etc/codex", os.Getenv("ProgramData")+`\OpenAI\Codex`), "requirements.toml")
	allowed := p.read(path).Get("mcp_servers")
	if allowed == nil {
		return
	}
	p.rules = append(p.rules, rule{reason: path + " allows servers by their command"})
	for _, server := range allowed.Members() {
		command := server.Get("identity", "command")
		program := cmp.Or(command.Text(), command.Get("executable").Text())
		p.rules = append(p.rules, rule{name: server.Name, command: []string{program}, anyArgs: true, reason: path + " names its command"})
	}
}

func (p *Policy) readClaude(f *File, system string) {
	managed := system + byOS("/etc/claude-code", "/Library/Application Support/ClaudeCode", `C:\Program Files\ClaudeCode`)
	everywhere := append(glob(managed, "managed-settings.d/*.json"), filepath.Join(managed, "managed-settings.json"), ClaudeSettings())
	here, _ := os.Getwd()
	if f.Scope == Project {
		everywhere = append(everywhere, settingsIn(f.dir)...)
	}
	for _, path := range everywhere {
		p.addClaudeRules(path, true)
	}
	// The user's servers run in every project, where that project's settings judge them.
	projects := []string{here}
	for _, project := range f.Document.Root.Get("projects").Members() {
		projects = append(projects, project.Name)
	}
	for _, project := range projects {
		if _, err := os.Stat(project + "/.claude"); err != nil { // most have none, and there may be thousands
			continue
		}
		for _, path := range settingsIn(project) {
			p.addClaudeRules(path, false)
		}
	}
}

// addClaudeRules reads one settings file. Of one that holds in some project only, just the
// rules that name a command count: the others judge a wrapped entry as they did the plain one.
func (p *Policy) addClaudeRules(path string, everywhere bool) {
	var root *document.Node
	if everywhere {
		root = p.read(path)
	} else {
		root = rootOf(path)
	}
	for _, key := range []string{"deniedMcpServers", "allowedMcpServers"} {
		source := key + " in " + Abbreviate(path)
		for _, item := range root.Get(key).Items() {
			command, name := item.Get("serverCommand").Texts(), item.Get("serverName").Text()
			if command != nil {
				p.rules = append(p.rules, rule{command: command, reason: source + " names its command"})
			}
			switch {
			case command != nil && everywhere && key == "allowedMcpServers":
				p.rules = append(p.rules, rule{reason: source + " allows servers by their command"})
			case name != "" && everywhere && key == "deniedMcpServers":
				p.rules = append(p.rules, rule{name: name, reason: source + " names it"})
			}
		}
	}
}

// read returns a file of rules. One that cannot be read might hold any rule, so it covers all entries.
func (p *Policy) read(path string) *document.Node {
	doc, err := ReadDocument(path, document.JSON)
	if err == nil {
		return doc.Root
	}
	if !errors.Is(err, fs.ErrNotExist) {
		p.rules = append(p.rules, rule{reason: fmt.Sprintf("its allow and deny rules cannot be read: %v", err)})
	}
	return nil
}

// Covers returns why a rule bears on the entry, or "" if none does, and whether that rule
// names the server's own command, as it is without preheat.
func (p Policy) Covers(e Entry) (reason string, named bool) {
	if len(p.rules) == 0 {
		return "", false
	}
	server, x := e.resolve()
	same := func(ruled, word string) bool { return x.expand(ruled) == word }
	for _, r := range p.rules {
		command := server.Command
		if r.anyArgs {
			command = command[:min(1, len(command))]
		}
		switch {
		case r.name != "" && r.name != e.Name:
		case r.command == nil:
			reason = r.reason
		case slices.EqualFunc(r.command, command, same):
			return r.reason, true
		}
	}
	return reason, false
}

// Confined returns how the client runs the entry's command in a way that preheat must not be part of, or "".
func (e Entry) Confined() string {
	sandbox := e.File.Document.Root.Get("tools", "sandbox")
	switch {
	case e.Node.Get("sandboxEnabled").Is(true), e.Client.ID == gemini && sandbox.Text() != "" && !sandbox.Is(false):
		return "it runs in a sandbox, which would confine preheat too"
	case e.Node.Get("dev", "debug") != nil:
		return "it runs under a debugger, which needs the server's own command"
	}
	return ""
}
