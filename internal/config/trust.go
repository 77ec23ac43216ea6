package config

import "github.com/preheat-mcp/preheat/internal/config/document"

// A trustKeeper is the behaviour of a client that asks whether to trust a folder, and records the answer.
type trustKeeper interface {
	// trusts reports whether the user has let the client run what a folder's files name.
	trusts(s *settings, dir string) bool
	// recordedFolders returns a map whose keys are the folders that the client has a record of.
	recordedFolders(s *settings) *document.Node
}

// Trusts reports whether the user has told the client to trust a folder.
// It is false for a client whose record of that cannot be read.
func (c *Client) Trusts(dir string) bool {
	keeper, keepsRecord := c.behaviour().(trustKeeper)
	return keepsRecord && keeper.trusts(newSettings(), dir)
}

// TrustedProjects returns the folders that the client trusts by name.
func (c *Client) TrustedProjects() []string {
	keeper, keepsRecord := c.behaviour().(trustKeeper)
	if !keepsRecord {
		return nil
	}
	s := newSettings()
	var folders []string
	for _, folder := range keeper.recordedFolders(s).Members() {
		if keeper.trusts(s, folder.Name) {
			folders = append(folders, folder.Name)
		}
	}
	return folders
}

// Trusted is false for an entry of a project that its client is known not to trust.
func (e Entry) Trusted() bool {
	return e.Project == "" || !e.Client.distrusts(e.File.settings, e.folder())
}

func (c *Client) distrusts(s *settings, dir string) bool {
	keeper, keepsRecord := c.behaviour().(trustKeeper)
	return keepsRecord && !keeper.trusts(s, dir)
}
