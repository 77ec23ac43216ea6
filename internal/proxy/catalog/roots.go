package catalog

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/server"
)

// These two values stand for roots in place of a digest.
const (
	OwnFolder = "." // the client has no roots, or just the working folder
	AnyRoots  = "*" // in a query: they are not known yet
)

// Roots digests a client's result for roots/list, given in a working folder.
func Roots(result jsonrpc.Value, dir string) string {
	var uris []string
	for root := range result.Get("roots").Items() {
		uris = append(uris, strings.TrimSuffix(root.Get("uri").Text(), "/"))
	}
	if len(uris) == 0 || len(uris) == 1 && unescaped(uris[0]) == unescaped(FileURI(dir)) {
		return OwnFolder
	}
	slices.Sort(uris)
	return server.Digest(uris...)
}

// FileURI returns a folder as a root's URI.
func FileURI(dir string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/")}).String()
}

// unescaped lets URIs be compared, since some clients escape a path and some do not.
func unescaped(uri string) string {
	plain, err := url.PathUnescape(uri)
	if err != nil {
		return uri
	}
	return plain
}
