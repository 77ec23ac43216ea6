// Package config knows the agent clients: where each keeps its MCP servers, and what an entry there means.
//
// Start with [Find] for the user's files, [Read] for one file, or [Session] for all that a client starts
// in a folder. Reading starts no server, and one bad entry does not hide the others.
//
// A new client is one row in table.go. What no value in a row can express, such as plugins or allow
// rules, goes into a [behaviour] that the row names.
package config

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// A Client is one agent client.
type Client struct {
	ID      string // as --client takes it
	Name    string // as its makers write it
	Desktop bool   // it is started from a dock or a menu, and so has a short PATH

	Start, Call Timeout // one key may serve both
	TurnWait    Timeout // how long its first turn waits for servers; the key is at the top of its file

	MCP             mcp.Client // how it behaves in a conversation, if that is known
	WaitsForServers bool       // it holds the first prompt until every server is up
	OnlyInitializes bool       // it cannot speak to a server that refuses initialize

	ToolName    string // what the model sees, with SERVER and TOOL filled in; empty if not known
	MaxName     int    // the longest such name, or 0 if not known
	Shortens    bool   // it cuts a longer name down by itself
	MaxTools    int    // of all servers together, or 0 if not known
	DefersTools bool   // it sends a tool's definition only once the model asks for it

	ShellPrefix string // the variable that names a program through which it starts every stdio server
	RemoteCache string // the variable that turns on its own cache of remote servers' catalogues
	Merges      bool   // entries of one name in its files merge key by key
	Splits      bool   // it splits an entry's command at its spaces

	// Where its files are.
	user        []string // the user's own, the strongest first; see [locate]
	overProject []string // more files of the user's, which it merges even over a project's
	project     []string // relative to a project
	names       []string // other endings of a path that mark a file as this client's; these are never searched
	climbs      reach    // how far above the working folder it looks for a project's files
	syncs       bool     // it can copy the user's file to their other machines

	// How to read them.
	syntax     document.Syntax
	maps       []string // where the servers are, as dotted paths; mcpServers if empty
	marks      []string // keys, of the file or of an entry, that give the client away in a file of unknown place
	localScope bool     // the user's file also holds servers for single projects, under "projects"
	ignores    []string // keys of an entry that other clients honour and this one does not
	urlWins    bool     // a URL wins over a command in the same entry
	untypedURL urlRule

	// How it starts a server.
	variables    dialect
	passes       []string // the only variables that its servers inherit; all if empty
	hidesSecrets bool     // its servers do not inherit the secrets that it reads from files
	redirect     string   // where a sign-in returns, for an entry that names a client or a port but no address

	special behaviour // nil if it has none
}

// A Timeout is one of a client's limits on how long it waits.
type Timeout struct {
	Key         string        // in the entry; empty if there is none
	Unit        time.Duration // of Key
	Unconfirmed bool          // Key is only reported: read it and suggest it, but never write it
	Variable    string        // sets the limit for all servers, in milliseconds
	Default     time.Duration // 0 if not known

	millisKey string // an older key, in milliseconds, that counts if Key is absent
	nestedKey string // takes the place of Key for the entries of a newer schema, under mcp.servers
}

// A reach is how far above the working folder a client looks for a project's files.
type reach uint8

const (
	workingFolder reach = iota
	repository          // in every folder up to the root of the git repository
	wholeDisk           // in every folder up to the root of the file system
)

// A urlRule is what a client makes of a URL in an entry that has no type.
type urlRule uint8

const (
	meansHTTP urlRule = iota
	meansSSE
	needsType
)

// A behaviour is the part of a client's way with configs that takes code.
// Each embeds [standard], and replaces only the methods in which its client differs.
// It may also be a [pluginHost] and a [trustKeeper].
type behaviour interface {
	// switchedOff reports whether a setting outside the entry turns it off wherever it applies.
	switchedOff(e Entry) bool
	// environment returns the variables that the client adds to its own when it is started in dir.
	environment(s *settings, dir string) []string
	// serverEnvironment returns the variables that the client adds for one server.
	serverEnvironment(e Entry) []string
	// policy returns the allow and deny rules for a session in dir.
	policy(s *settings, dir string) Policy
	// confines says why the client needs the entry's own command, or returns "".
	confines(e Entry) string
}

// standard is the behaviour of a client that reads nothing but its files of servers.
type standard struct{}

func (standard) switchedOff(Entry) bool                 { return false }
func (standard) environment(*settings, string) []string { return nil }
func (standard) serverEnvironment(Entry) []string       { return nil }
func (standard) policy(*settings, string) Policy        { return Policy{} }
func (standard) confines(Entry) string                  { return "" }

func (c *Client) behaviour() behaviour {
	if c.special == nil {
		return standard{}
	}
	return c.special
}

// ByID returns the client that --client names.
func ByID(id string) (*Client, error) {
	var known []string
	for _, client := range clients(nil) {
		if client.ID == id {
			return client, nil
		}
		known = append(known, client.ID)
	}
	return nil, fmt.Errorf("no client is called %q; give one of %s", id, strings.Join(known, ", "))
}

// clients returns the one client, or every row of the table if that is nil.
func clients(only *Client) []*Client {
	if only != nil {
		return []*Client{only}
	}
	all := make([]*Client, len(table))
	for i := range table {
		all[i] = &table[i]
	}
	return all
}

// MCPClients returns the clients whose behaviour in a conversation is known.
func MCPClients() mcp.Clients {
	var known mcp.Clients
	for _, client := range clients(nil) {
		if client.MCP.Name != "" {
			facts := client.MCP
			facts.ID = client.ID
			known = append(known, facts)
		}
	}
	return known
}

// Known reports whether c is a row of the table, as opposed to the reader of a file that nothing ties to a client.
func (c *Client) Known() bool { return c.ID != "" && c != &unknown }

// FullName returns the name under which the model sees a tool, or the tool's own if that is not known.
func (c *Client) FullName(server, tool string) string {
	if c.ToolName == "" {
		return tool
	}
	return strings.NewReplacer("SERVER", server, "TOOL", tool).Replace(c.ToolName)
}

// servers returns the map or list that holds the client's servers in a file.
func (c *Client) servers(root *document.Node) *document.Node {
	for _, path := range c.serverPaths() {
		node := root.Get(strings.Split(path, ".")...)
		isEntry := node.Get("type").Kind() == document.String // mcp.servers may also be one server of that name
		if node.Kind() != document.Null && !isEntry {
			return node
		}
	}
	return nil
}

func (c *Client) serverPaths() []string {
	if c.maps == nil {
		return []string{"mcpServers"}
	}
	return c.maps
}

// setting returns a key of an entry, or nil if the client ignores that key.
func (c *Client) setting(entry *document.Node, key string) *document.Node {
	if slices.Contains(c.ignores, key) {
		return nil
	}
	return entry.Get(key)
}
