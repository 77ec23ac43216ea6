package install

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
)

const hookName = "SessionStart hook"

// A level is one of the things that a hook lies in, counted outwards. The record stores these numbers.
type level int

const (
	levelGroup  level = iota + 1 // {"hooks": [...]}
	levelEvent                   // "SessionStart": [...]
	levelHooks                   // "hooks": {...}
	levelRoot                    // {...}
	levelFile                    // settings.json
	levelFolder                  // .claude
)

// readByClaude reports whether Claude Code on this machine starts a file's servers.
// Other clients read a project's .mcp.json too, so that file alone does not show that it is here.
func readByClaude(file *config.File) bool {
	if file.Client.ID != config.ClaudeCode || file.Scope == config.Elsewhere || config.ClaudeSettings() == "" {
		return false
	}
	return file.Scope == config.User || exists(filepath.Dir(config.ClaudeSettings())) || len(config.Find(file.Client, false)) > 0
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// planHook lets change edit the user's Claude Code settings, which need not exist. A nil result deletes them.
func (s Setup) planHook(change func(*Rewrite, *document.Document) (*document.Document, error)) *Rewrite {
	path := config.ClaudeSettings()
	r := &Rewrite{Path: path, Title: "Claude Code", record: loadRecord(s.Home, path)}
	r.again = func() *Rewrite { return s.planHook(change) }
	doc, err := config.ReadDocument(path, document.JSON)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		doc, _ = document.Parse(nil, document.JSON)
	case err != nil:
		r.Err = err
		return r
	default:
		r.before = doc.Bytes()
	}
	if doc, err = change(r, doc); err != nil {
		r.Changes, r.Err = nil, fmt.Errorf("%s: cannot be changed safely: %w", path, err)
	} else if doc != nil {
		r.after = doc.Bytes()
	}
	return r.checkWritable()
}

// A hook is a SessionStart hook that runs `preheat hook`.
type hook struct {
	line   string           // its command and arguments
	nested []*document.Node // the hook, its list, and then what each level stands for
}

func findHook(root *document.Node) (hook, bool) {
	event := root.Get("hooks", "SessionStart")
	for _, group := range event.Items() {
		for _, node := range group.Get("hooks").Items() {
			line := strings.Join(append([]string{node.Get("command").Text()}, node.Get("args").Texts()...), " ")
			if config.Runs([]string{line}, "hook") {
				return hook{line, []*document.Node{node, group.Get("hooks"), group, event, root.Get("hooks"), root}}, true
			}
		}
	}
	return hook{}, false
}

// split returns what follows the binary in the hook's command, if preheat is all that the hook runs.
func (h hook) split() (binary, rest string, alone bool) {
	command := h.nested[0].Get("command").Text()
	if h.nested[0].Get("args") != nil { // no shell is involved
		return command, "", config.IsPreheat(command)
	}
	var quote byte
	end := 0
	for ; end < len(command) && (quote != 0 || command[end] != ' '); end++ {
		switch c := command[end]; {
		case c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote = c
		case quote == 0 && c == '\\':
			end = min(end+1, len(command)-1)
		}
	}
	binary, rest = command[:end], command[end:]
	return binary, rest, config.IsPreheat(strings.Trim(binary, `'"`)) && !strings.ContainsAny(rest, ";&|\n")
}

// shellWord writes a path for the shell that runs hooks, which is a POSIX one on Windows too.
func shellWord(path string) string {
	if path = filepath.ToSlash(path); strings.ContainsAny(path, " \t\n\"'\\$`&|;<>()*?[]{}~#!") {
		return shellQuote(path)
	}
	return path
}

func (s Setup) addHook(r *Rewrite, doc *document.Document) (*document.Document, error) {
	if existing, found := findHook(doc.Root); found {
		return s.mendHook(r, doc, existing)
	}
	line := shellWord(s.Binary.Path) + " hook claude"
	if folder := s.homeFlag(); folder != "" {
		line += " --home " + shellWord(folder)
	}
	nest := func(open, inner, closer string) string {
		return open + strings.ReplaceAll("\n"+inner, "\n", "\n\t") + "\n" + closer
	}
	group := nest("{", `"hooks": `+nest("[", nest("{", "\"type\": \"command\",\n\"command\": "+document.Quote(line), "}"), "]"), "}")
	event := nest("[", group, "]")
	hooks := nest("{", `"SessionStart": `+event, "}")

	var edit document.Edit
	switch root := doc.Root; {
	case root == nil:
		r.record.Hook, edit = levelRoot, doc.Append(nil, "", nest("{", `"hooks": `+hooks, "}"))
		if !exists(filepath.Dir(r.Path)) {
			r.record.Hook = levelFolder
		} else if r.before == nil {
			r.record.Hook = levelFile
		}
	case root.Kind() == document.Map && root.Get("hooks") == nil:
		r.record.Hook, edit = levelHooks, doc.Append(root, "hooks", hooks)
	case root.Get("hooks").Kind() == document.Map && root.Get("hooks", "SessionStart") == nil:
		r.record.Hook, edit = levelEvent, doc.Append(root.Get("hooks"), "SessionStart", event)
	case root.Get("hooks", "SessionStart").Kind() == document.List:
		r.record.Hook, edit = levelGroup, doc.Append(root.Get("hooks", "SessionStart"), "", group)
	default:
		return nil, errors.New("hooks.SessionStart is not a list of hooks")
	}
	r.Changes = []Change{{Name: hookName, After: line}}
	return doc.Apply(edit)
}

// mendHook points a hook at this binary, and keeps the flags that the user gave it.
func (s Setup) mendHook(r *Rewrite, doc *document.Document, h hook) (*document.Document, error) {
	binary, rest, alone := h.split()
	want := shellWord(s.Binary.Path)
	if h.nested[0].Get("args") != nil {
		want = s.Binary.Path
	}
	if !alone || binary == want {
		r.Notes = []Note{{hookName, "already there"}}
		return doc, nil
	}
	r.Changes = []Change{{hookName, h.line, strings.Replace(h.line, binary, want, 1)}}
	return doc.Apply(doc.Replace(h.nested[0].Get("command"), document.Quote(want+rest)))
}

// removeHook takes out preheat's hooks, and what was made for them if it holds nothing else.
func removeHook(r *Rewrite, doc *document.Document) (_ *document.Document, err error) {
	made := cmp.Or(r.record.Hook, levelHooks)
	for h, found := findHook(doc.Root); found; h, found = findHook(doc.Root) {
		if _, _, alone := h.split(); !alone {
			r.Notes = []Note{{hookName, "left alone: it runs more than preheat; edit it by hand"}}
			break
		}
		nested, doomed := slices.Concat(h.nested, []*document.Node{nil}), 0
		for doomed <= int(min(made, levelRoot)) && (nested[doomed+1].Len() == 1 || doomed == 1) {
			doomed++
		}
		if doc, err = doc.Apply(doc.Remove(nested[doomed+1], nested[doomed])); err != nil {
			return nil, err
		}
		r.Changes = append(r.Changes, Change{Name: hookName, Before: h.line})
	}
	r.record.Hook, r.dropFolder = 0, made == levelFolder
	if made >= levelFile && len(doc.Bytes()) == 0 {
		return nil, nil
	}
	return doc, nil
}
