package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/config/install/script"
)

// A settingsDraft gathers the changes to the user's Claude Code settings, which need not exist.
// Each change is applied at once, and the first that fails ends them.
type settingsDraft struct {
	*Rewrite
	doc *document.Document
	err error

	keepsSandboxRule bool // terminals that are open need the rule that lets the sandbox read the prefix
}

func (s Setup) planSettings(changes ...func(*settingsDraft)) *Rewrite {
	return s.planSettingsAt(config.ClaudeSettings(), changes...)
}

func (s Setup) planSettingsAt(path string, changes ...func(*settingsDraft)) *Rewrite {
	r := &Rewrite{Path: path, Title: claude().Name, record: loadRecord(s.Home, path)}
	r.again = func() *Rewrite { return s.planSettingsAt(path, changes...) }
	doc, err := config.ReadDocument(path, document.JSON)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		doc, _ = document.Parse(nil, document.JSON) // nothing always parses
	case err != nil:
		r.Err = err
		return r
	default:
		r.before = doc.Bytes()
	}
	wasMade := r.record.made(madeFile)
	r.dropFolder = r.record.made(madeFolder)
	d := &settingsDraft{Rewrite: r, doc: doc}
	for _, change := range changes {
		change(d)
	}
	if d.err != nil {
		r.refuse(fmt.Errorf("cannot be changed safely: %w", d.err))
		return r
	}
	r.after = d.doc.Bytes()
	r.deletes = wasMade && len(r.after) == 0
	r.checkWritable()
	return r
}

func (d *settingsDraft) apply(edit document.Edit) {
	if d.err != nil {
		return
	}
	doc, err := d.doc.Apply(edit)
	if err != nil {
		d.err = err
		return
	}
	d.doc = doc
}

// A place is the keys that lead to a container in the settings.
type place []string

// String returns the name under which a record notes that the container was made.
func (p place) String() string { return "/" + strings.Join(p, "/") }

// nest lays a literal out between brackets, in the form that [document.Document.Append] takes.
func nest(brackets, inner string) string {
	return brackets[:1] + strings.ReplaceAll("\n"+inner, "\n", "\n\t") + "\n" + brackets[1:]
}

// add appends a member to the map at a place, or an item to the list there if name is empty.
// It makes the containers that are missing.
func (d *settingsDraft) add(at place, name, literal string) {
	if d.before == nil && d.doc.Root == nil {
		d.record.noteNewFile(d.Path)
	}
	for {
		kind := document.Map
		container := nest("{}", document.Quote(name)+": "+literal)
		if name == "" {
			kind = document.List
			container = nest("[]", literal)
		}
		node := d.doc.Root.Get(at...)
		if node != nil && node.Kind() != kind {
			d.err = fmt.Errorf("%s is not what Claude Code takes there", at)
			return
		}
		if node != nil {
			d.apply(d.doc.Append(node, name, literal))
			return
		}
		d.record.Made = append(d.record.Made, at.String())
		if len(at) == 0 {
			d.apply(d.doc.Append(nil, "", container))
			return
		}
		name = at[len(at)-1]
		literal = container
		at = at[:len(at)-1]
	}
}

// remove takes a child out of the container at a place, along with the containers that were made for it and hold nothing else.
func (d *settingsDraft) remove(at place, child *document.Node) {
	for {
		parent := d.doc.Root.Get(at...)
		// Without a record, a container is taken for install's, unless it is the whole file's.
		made := d.record.made(at.String()) || d.record.isEmpty() && len(at) > 0
		switch {
		case parent.Len() > 1 || !made:
			d.apply(d.doc.Remove(parent, child))
			return
		case len(at) == 0:
			d.apply(d.doc.Remove(nil, parent))
			return
		}
		child = parent
		at = at[:len(at)-1]
	}
}

// A claudeSwitch is a variable that install sets for Claude Code, unless the user has.
type claudeSwitch struct{ variable, value, purpose string }

var claudeSwitches = []claudeSwitch{
	{"MCP_DISCOVERY_CACHE", "1", "remember the tools of remote servers"},
	{"MCP_DISCOVERY_CACHE_MAX_STALE_S", "604800", "remember them for seven days"},
	{"MCP_SERVER_CONNECTION_BATCH_SIZE", "100", "start more than three servers at a time"},
}

var (
	variablesPlace = place{"env"}
	readablePlace  = place{"sandbox", "filesystem", "allowRead"}
)

func (s Setup) addToSettings(d *settingsDraft) {
	d.record.remember(d.Path, settingsFile)
	for _, event := range hookEvents {
		s.addHook(d, event)
	}
	for _, sw := range claudeSwitches {
		_, exported := os.LookupEnv(sw.variable)
		if exported || d.doc.Root.Get("env", sw.variable) != nil {
			continue
		}
		d.add(variablesPlace, sw.variable, document.Quote(sw.value))
		d.record.Variables = append(d.record.Variables, sw.variable)
		d.Changes = append(d.Changes, Change{Name: "env, to " + sw.purpose, After: sw.variable + "=" + sw.value})
	}
}

const (
	sandboxName = "sandbox.filesystem.allowRead"
	// readablePrefix names the prefix without a path of this machine.
	readablePrefix = "~/" + folderInHome + "/" + script.PrefixName
)

// allowPrefixInSandbox lets Bash calls read the prefix even where a project's sandbox hides the home folder.
func allowPrefixInSandbox(d *settingsDraft) {
	if slices.Contains(d.doc.Root.Get(readablePlace...).Texts(), readablePrefix) {
		return
	}
	d.add(readablePlace, "", document.Quote(readablePrefix))
	d.Changes = append(d.Changes, Change{Name: sandboxName + ", so that sandboxed commands can pass the prefix", After: readablePrefix})
}

// removeFromSettings undoes install's changes, the last one first.
func removeFromSettings(d *settingsDraft) {
	readable := d.doc.Root.Get(readablePlace...)
	index := slices.Index(readable.Texts(), readablePrefix)
	switch {
	case index >= 0 && d.keepsSandboxRule:
		d.note(sandboxName, "left for the terminals that are open; close them and run preheat uninstall again to remove it")
		d.Unfinished = true
	case index >= 0:
		d.remove(readablePlace, readable.Items()[index])
		d.Changes = append(d.Changes, Change{Name: sandboxName, Before: readablePrefix})
	}
	for _, sw := range slices.Backward(claudeSwitches) {
		node := d.doc.Root.Get("env", sw.variable)
		if slices.Contains(d.record.Variables, sw.variable) && node.Text() == sw.value {
			d.remove(variablesPlace, node)
			d.Changes = append(d.Changes, Change{Name: "env", Before: sw.variable + "=" + sw.value})
		}
	}
	for _, event := range slices.Backward(hookEvents) {
		removeHooks(d, event)
	}
	d.record.Variables = nil
	if !d.Unfinished {
		d.record = newRecord()
	}
}
