package usage

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	listSuffix = ".tools"
	// maxClients bounds the names of clients in a stored list, since a client can give any name.
	maxClients = 32
)

// A ToolList is what the record keeps of a server's tools.
type ToolList struct {
	Digests map[string]uint64 `json:"digests"` // of each tool's definition, by its name
	Bytes   int               `json:"bytes"`   // of all definitions
}

// ListOf digests the definitions of tools. Their names are passed through clean.
func ListOf(tools []jsonrpc.Value, clean func(name string) string) ToolList {
	list := ToolList{Digests: map[string]uint64{}}
	for _, tool := range tools {
		list.Digests[clean(tool.Get("name").Text())] = digestOf(tool)
		list.Bytes += len(tool)
	}
	return list
}

// digestOf ignores the order of the words in a definition, except within its description.
// Some servers give members, or the items of a default, in another order at each start.
func digestOf(tool jsonrpc.Value) uint64 {
	digest := hash([]byte(tool.Get("description").Text()))
	isSeparator := func(r rune) bool { return strings.ContainsRune(`{}[]":, `, r) }
	for word := range bytes.FieldsFuncSeq(tool, isSeparator) {
		digest += hash(word)
	}
	return digest
}

func hash(data []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(data) // a hash takes anything
	// Sums of plain FNV hashes collide for words that differ in their last byte, so the bits are mixed.
	sum := h.Sum64()
	return (sum ^ sum>>29) * 0x9e3779b97f4a7c15
}

// Names returns the names of the tools, sorted.
func (l ToolList) Names() []string { return slices.Sorted(maps.Keys(l.Digests)) }

func (l ToolList) digest() uint64 {
	var sum uint64
	for _, digest := range l.Digests {
		sum += digest
	}
	return sum
}

// A Change is how a server's tools differed from the last time that they were listed. Its lists are never nil.
type Change struct {
	Time    time.Time `json:"time"`
	Added   []string  `json:"added"`
	Removed []string  `json:"removed"`
	Changed []string  `json:"changed"`
}

// String words the change: "gained a, b; lost c".
func (c Change) String() string {
	var parts []string
	add := func(verb string, names []string) {
		if len(names) > 0 {
			parts = append(parts, verb+" "+FewNames(names, 4))
		}
	}
	add("gained", c.Added)
	add("lost", c.Removed)
	add("changed", c.Changed)
	return strings.Join(parts, "; ")
}

// FewNames lists at most so many names, and counts the rest.
func FewNames(names []string, most int) string {
	if len(names) <= most {
		return text.Line(strings.Join(names, ", "))
	}
	return fmt.Sprintf("%s and %d more", FewNames(names[:most], most), len(names)-most)
}

// changeBetween returns nil if the lists are the same.
func changeBetween(before, after ToolList) *Change {
	change := &Change{Time: time.Now(), Added: []string{}, Removed: []string{}, Changed: []string{}}
	for _, name := range after.Names() {
		digest, existed := before.Digests[name]
		if !existed {
			change.Added = append(change.Added, name)
		} else if digest != after.Digests[name] {
			change.Changed = append(change.Changed, name)
		}
	}
	for _, name := range before.Names() {
		_, exists := after.Digests[name]
		if !exists {
			change.Removed = append(change.Removed, name)
		}
	}
	if len(change.Added)+len(change.Removed)+len(change.Changed) == 0 {
		return nil
	}
	return change
}

// A listFile is the last tool list of the servers with one name in one folder.
type listFile struct {
	Version int `json:"version"`
	ToolList
	// ByClient has the digest of the list that each client got last. Without it, a server that
	// gives two clients different tools would seem to change whenever they take turns.
	ByClient map[string]uint64 `json:"by_client"`
}

// StoreList makes list the last that a server gave in its folder.
// It returns how that differs from the one before, or nil if it does not or there was none.
func StoreList(home state.Dir, s server.Spec, client string, list ToolList) (*Change, error) {
	name := server.Digest(s.Name) + "." + server.Digest(s.Dir) + listSuffix
	var change *Change
	err := home.Change(folder, func(string) error {
		last := state.ReadJSON[listFile](home.Path(folder, name))
		next := listFile{Version: formatVersion, ToolList: list, ByClient: map[string]uint64{}}
		if last.Version == formatVersion {
			digest, known := last.ByClient[client]
			if !known || digest != list.digest() {
				change = changeBetween(last.ToolList, list)
			}
			if len(last.ByClient) < maxClients {
				maps.Copy(next.ByClient, last.ByClient)
			}
		}
		next.ByClient[client] = list.digest()
		return state.WriteJSON(home, folder, name, next)
	})
	return change, err
}

// LatestList returns the tools that a server with this name listed last, in any folder.
func LatestList(home state.Dir, name string) ToolList {
	files, _ := os.ReadDir(home.Path(folder)) // without the folder there is no list
	prefix := server.Digest(name) + "."
	var latest string
	var latestTime time.Time
	for _, file := range files {
		if !strings.HasPrefix(file.Name(), prefix) || !strings.HasSuffix(file.Name(), listSuffix) {
			continue
		}
		info, err := file.Info()
		if err == nil && info.ModTime().After(latestTime) {
			latest = file.Name()
			latestTime = info.ModTime()
		}
	}
	stored := state.ReadJSON[listFile](home.Path(folder, latest))
	if stored.Version != formatVersion {
		return ToolList{}
	}
	return stored.ToolList
}
