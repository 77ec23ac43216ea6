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

// These are the limits of the model APIs: the length of a name, and at the strictest the number of tools.
const (
	longestName = 64
	mostTools   = 128
)

// tools returns the tools that the client is offered.
func (t *target) tools() []jsonrpc.Value {
	all := slices.Collect(t.start.tools.Get("tools").Items())
	return slices.DeleteFunc(all, func(tool jsonrpc.Value) bool { return !t.spec.Permits(nameOf(tool)) })
}

func nameOf(tool jsonrpc.Value) string { return tool.Get("name").Text() }

// isForeign reports whether a model API refuses a character in a name.
func isForeign(r rune) bool { return text.Identifier(string(r)) != string(r) }

// hide returns the second half of a fix, for a tool that the user cannot change.
func hide(tool string) string {
	return "or hide it with preheat run --deny " + text.Word(tool)
}

func (t *target) checkNames() {
	taken := map[string]string{}
	for i, tool := range t.tools() {
		name := nameOf(tool)
		earlier, clash := taken[text.Identifier(name)]
		switch {
		case name == "":
			t.add(BadName, Error, "lists a tool with no name, as number %d", i+1).fix("update the server")
		case clash && earlier == name:
			t.add(BadName, Error, "lists tool %q twice", name).fix("update the server")
		case clash:
			t.add(BadName, Error, "has tools %q and %q, which both become %q", earlier, name, text.Identifier(name)).fix("rename one, %s", hide(name))
		default:
			t.checkCharacters(name)
			t.checkLength(name)
		}
		taken[text.Identifier(name)] = name
	}
}

func (t *target) checkCharacters(name string) {
	at := strings.IndexFunc(name, isForeign)
	if at < 0 {
		return
	}
	foreign, _ := utf8.DecodeRuneInString(name[at:])
	switch {
	case strings.Contains(t.client.ToolName, "SERVER"):
		t.add(BadName, Warning, "has tool %q, whose %q a model API refuses, so it rests on %s renaming it", name, foreign, t.clientName()).
			fix("rename it with letters, digits, _ and - only")
	case !strings.ContainsFunc(strings.ReplaceAll(name, ".", ""), isForeign) && t.client.ToolName == "":
		t.add(BadName, Warning, "has tool %q: MCP allows the dot, but a model API refuses it unless the client renames the tool", name).
			fix("rename it, %s", hide(name))
	default:
		t.add(BadName, Error, "has tool %q, whose %q makes a model API refuse the whole request", name, foreign).
			fix("rename it with letters, digits, _ and - only, %s", hide(name))
	}
}

func (t *target) checkLength(name string) {
	client := t.client
	severity := Error
	if client.ToolName == "" && len(name) <= longestName { // the commonest prefix stands in for one that is not known
		client = &config.Client{ToolName: "mcp__SERVER__TOOL"}
		severity = Warning
	}
	full := text.Identifier(client.FullName(t.name, name))
	limit := cmp.Or(client.MaxName, longestName)
	remedy := "give the server or the tool a shorter name, " + hide(name)
	switch {
	case len(full) <= limit:
	case client.Shortens:
		t.add(BadName, Info, "has tool %q, which %s shortens: %s has %d characters, over the limit of %d", name, t.clientName(), full, len(full), limit).fix("%s", remedy)
	case severity == Warning:
		t.add(BadName, Warning, "has tool %q, which a client's prefix may make %s: %d characters, over the limit of %d", name, full, len(full), limit).fix("%s", remedy)
	default:
		t.add(BadName, Error, "has tool %q, which the model gets as %s: %d characters, over the limit of %d", name, full, len(full), limit).fix("%s", remedy)
	}
}

// checkTogether looks at each client's servers as one set of tools.
func checkTogether(targets []*target) {
	byClient := map[*config.Client][]*target{}
	for _, t := range targets {
		if t.up() {
			byClient[t.client] = append(byClient[t.client], t)
		}
	}
	for _, together := range byClient {
		checkCount(together)
		checkCollisions(together)
	}
}

func checkCount(together []*target) {
	var total, most int
	largest := together[0]
	for _, t := range together {
		count := len(t.tools())
		total += count
		if count > most {
			most = count
			largest = t
		}
	}
	const remedy = "switch a server off, or offer fewer tools with preheat run --allow"
	switch limit := largest.client.MaxTools; {
	case limit > 0 && total > limit:
		largest.add(TooManyTools, Error, "has %d of the %d tools that %s is given, and it takes only %d", most, total, largest.clientName(), limit).fix(remedy)
	case limit == 0 && total > mostTools && !largest.client.DefersTools:
		largest.add(TooManyTools, Warning, "has %d of the %d tools that %s is given, and some model APIs take only %d", most, total, largest.clientName(), mostTools).fix(remedy)
	}
}

func checkCollisions(together []*target) {
	owners := map[string]*target{}
	for _, t := range together {
		var rivals []*target
		shared := map[*target][]string{}
		for _, tool := range t.tools() {
			name := nameOf(tool)
			switch owner := owners[name]; {
			case name == "" || owner == t:
			case owner == nil:
				owners[name] = t
			default:
				if shared[owner] == nil {
					rivals = append(rivals, owner)
				}
				shared[owner] = append(shared[owner], name)
			}
		}
		for _, rival := range rivals {
			names := shared[rival]
			effect := "a client that adds no prefix keeps only one of each"
			if strings.Contains(t.client.ToolName, "SERVER") {
				effect = "only the prefix tells them apart for the model"
			}
			t.add(Collision, Warning, "shares %s between %q and %q (%s); %s", text.Count(len(names), "tool name"), rival.name, t.name,
				text.Clip(strings.Join(names, ", "), 200), effect).fix("switch one server off, or hide its copy with preheat run --deny %s", text.Word(names[0]))
		}
	}
}
