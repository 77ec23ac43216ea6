package mcp

// A Client is how one agent client behaves in a conversation. The values are in the table of
// clients, in package config. The zero Client is one that follows the specification.
type Client struct {
	ID   string // as --client takes it
	Name string // in its clientInfo

	// Version and Capabilities are those of its initialize, for learning a catalogue in its place.
	Version      string
	Capabilities string

	// FallsBack means that it sends initialize when server/discover is refused, and takes whichever version it is given.
	FallsBack bool
	// IgnoresListChanges means that it never lists again, so a list that it was given cannot be taken back.
	IgnoresListChanges bool
	// ReportsFailedStarts means that it tells both the person and the model of a server that failed to start.
	ReportsFailedStarts bool
	// LeavesServersRunning means that a session's servers run on after it, so that the next session overlaps with it.
	LeavesServersRunning bool
	// ListCache names the experimental capability that stops it from keeping a server's tools for later sessions.
	ListCache string
	// SessionVariable names the variable in which it gives a server its id for the conversation.
	SessionVariable string
	// MaxInstructions is how many characters of a server's instructions it keeps, or 0 for all.
	MaxInstructions int
}

// Clients are the agent clients whose behaviour is known.
type Clients []Client

// Named returns the client that gives this name in its clientInfo, or the zero Client.
func (all Clients) Named(name string) Client {
	for _, c := range all {
		if c.Name == name {
			return c
		}
	}
	return Client{}
}

// ByID returns the client that --client names, or the zero Client.
func (all Clients) ByID(id string) Client {
	for _, c := range all {
		if c.ID == id {
			return c
		}
	}
	return Client{}
}
