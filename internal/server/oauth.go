package server

// OAuth is what a config entry says about signing in to its server. Each field may be empty.
type OAuth struct {
	ClientID     string // of a registered client, or the URL of a client's metadata document
	ClientSecret string
	Scopes       []string // asked for in place of those that the server names

	// RedirectURL is where the browser comes back to, such as http://localhost:8080/callback.
	// Without a port, a free one is taken.
	RedirectURL string
	// MetadataURL is the authorization server's metadata, for a server that does not lead there by itself.
	MetadataURL string
	// Resource is the name by which the authorization server knows the server.
	Resource string
}

// IsZero reports whether the entry says nothing about signing in.
func (o OAuth) IsZero() bool {
	return len(o.Scopes) == 0 && o.ClientID+o.ClientSecret+o.RedirectURL+o.MetadataURL+o.Resource == ""
}
