package doctor

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/text"
)

// What the model APIs take: a name of so many letters, digits, _ and -, and at the strictest so many tools.
const (
	longestName = 64
	mostTools   = 128
)

// tools returns the tools that the client is offered.
func (p *patient) tools() []jsonrpc.Value {
	all := slices.Collect(p.seen.tools.Get("tools").Items())
	return slices.DeleteFunc(all, func(tool jsonrpc.Value) bool { return !p.server.Permits(nameOf(tool)) })
}

func nameOf(tool jsonrpc.Value) string { return tool.Get("name").Text() }

func isForeign(r rune) bool {
	return r != '_' && r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

// sanitized returns a name as the clients that put a prefix on it pass it on.
func sanitized(name string) string {
	return strings.Map(func(r rune) rune {
		if isForeign(r) {
			return '_'
		}
		return r
	}, name)
}

// hide is the fix for a tool that the user cannot change.
func hide(tool string) string {
	return "or hide it with preheat run --deny " + text.Word(tool)
}

func (p *patient) checkNames() {
	taken := map[string]string{}
	for i, tool := range p.tools() {
		name := nameOf(tool)
		switch earlier, clash := taken[sanitized(name)]; {
		case name == "":
			p.add(BadName, Error, "lists a tool with no name, as number %d", i+1).fix("update the server")
		case clash && earlier == name:
			p.add(BadName, Error, "lists tool %q twice", name).fix("update the server")
		case clash:
			p.add(BadName, Error, "has tools %q and %q, which both become %q", earlier, name, sanitized(name)).fix("rename one, %s", hide(name))
		default:
			p.checkCharacters(name)
			p.checkLength(name)
		}
		taken[sanitized(name)] = name
	}
}

func (p *patient) checkCharacters(name string) {
	at := strings.IndexFunc(name, isForeign)
	if at < 0 {
		return
	}
	foreign, _ := utf8.DecodeRuneInString(name[at:])
	switch {
	case strings.Contains(p.client.ToolName, "SERVER"):
		p.add(BadName, Warning, "has tool %q, whose %q a model API refuses, so it rests on %s renaming it", name, foreign, p.clientName()).
			fix("rename it with letters, digits, _ and - only")
	case !strings.ContainsFunc(strings.ReplaceAll(name, ".", ""), isForeign) && p.client.ToolName == "":
		p.add(BadName, Warning, "has tool %q: MCP allows the dot, but a model API refuses it unless the client renames the tool", name).
			fix("rename it, %s", hide(name))
	default:
		p.add(BadName, Error, "has tool %q, whose %q makes a model API refuse the whole request", name, foreign).
			fix("rename it with letters, digits, _ and - only, %s", hide(name))
	}
}

func (p *patient) checkLength(name string) {
	client, severity := p.client, Error
	if client.ToolName == "" && len(name) <= longestName { // the commonest prefix stands in for one that is not known
		client, severity = &config.Client{ToolName: "mcp__SERVER__TOOL"}, Warning
	}
	full, limit := sanitized(client.FullName(p.name, name)), cmp.Or(client.MaxName, longestName)
	remedy := "give the server or the tool a shorter name, " + hide(name)
	switch {
	case len(full) <= limit:
	case client.Shortens:
		p.add(BadName, Info, "has tool %q, which %s shortens: %s has %d characters, over the limit of %d", name, p.clientName(), full, len(full), limit).fix("%s", remedy)
	case severity == Warning:
		p.add(BadName, Warning, "has tool %q, which a client's prefix may make %s: %d characters, over the limit of %d", name, full, len(full), limit).fix("%s", remedy)
	default:
		p.add(BadName, Error, "has tool %q, which the model gets as %s: %d characters, over the limit of %d", name, full, len(full), limit).fix("%s", remedy)
	}
}

// checkTogether looks at each client's servers as one set of tools.
func checkTogether(patients []*patient) {
	byClient := map[*config.Client][]*patient{}
	for _, p := range patients {
		if p.up() {
			byClient[p.client] = append(byClient[p.client], p)
		}
	}
	for _, together := range byClient {
		checkCount(together)
		checkCollisions(together)
	}
}

func checkCount(together []*patient) {
	total, most, largest := 0, 0, together[0]
	for _, p := range together {
		count := len(p.tools())
		if total += count; count > most {
			most, largest = count, p
		}
	}
	const remedy = "switch a server off, or offer fewer tools with preheat run --allow"
	switch limit := largest.client.MaxTools; {
	case limit > 0 && total > limit:
		largest.add(TooManyTools, Error, "has %d of the %d tools that %s is given, and it takes only %d", most, total, largest.clientName(), limit).fix(remedy)
	case limit == 0 && total > mostTools && !largest.defersTools():
		largest.add(TooManyTools, Warning, "has %d of the %d tools that %s is given, and some model APIs take only %d", most, total, largest.clientName(), mostTools).fix(remedy)
	}
}

// defersTools reports whether the client sends a tool's definition only once the model asks for it.
func (p *patient) defersTools() bool {
	return p.client.ID == config.ClaudeCode || p.client.ID == "codex"
}

func checkCollisions(together []*patient) {
	owners := map[string]*patient{}
	for _, p := range together {
		var rivals []*patient
		shared := map[*patient][]string{}
		for _, tool := range p.tools() {
			name := nameOf(tool)
			switch owner := owners[name]; {
			case name == "" || owner == p:
			case owner == nil:
				owners[name] = p
			default:
				if shared[owner] = append(shared[owner], name); len(shared[owner]) == 1 {
					rivals = append(rivals, owner)
				}
			}
		}
		for _, rival := range rivals {
			names := shared[rival]
			effect := "a client that adds no prefix keeps only one of each"
			if strings.Contains(p.client.ToolName, "SERVER") {
				effect = "only the prefix tells them apart for the model"
			}
			p.add(Collision, Warning, "shares %s between %q and %q (%s); %s", text.Count(len(names), "tool name"), rival.name, p.name,
				text.Clip(strings.Join(names, ", "), 200), effect).fix("switch one server off, or hide its copy with preheat run --deny %s", text.Word(names[0]))
		}
	}
}
