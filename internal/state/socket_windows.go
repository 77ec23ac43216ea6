package state

// shortPath returns the path as it is, since making a link takes a privilege on Windows.
func shortPath(path string) (short string, release func(), err error) { return path, func() {}, nil }
