//go:build unix

package launcher_test

import (
	_ "embed"
	"encoding/json"
	"testing"
	"testing/fstest"

	"github.com/preheat-mcp/preheat/internal/testkit/npmregistry"
)

//go:embed testdata/server.js
var serverScript []byte

// A release is the package.json of one version of the test's server.
type release struct {
	Name    string            `json:"name"`
	Version string            `json:"version"`
	Bin     map[string]string `json:"bin"`
	Broken  bool              `json:"broken,omitempty"` // the server exits at once
}

type registry struct {
	*npmregistry.Registry
	t *testing.T
}

func newRegistry(t *testing.T) registry {
	t.Helper()
	r := registry{npmregistry.Start(), t}
	t.Cleanup(r.Close)
	return r
}

// publish makes a release the latest. Its program is about-server, unless it names others.
func (r registry) publish(latest release) {
	r.t.Helper()
	if latest.Bin == nil {
		latest.Bin = map[string]string{"about-server": "server.js"}
	}
	manifest, err := json.Marshal(latest)
	check(r.t, err)
	check(r.t, r.Publish(fstest.MapFS{
		"package.json": {Data: manifest},
		"server.js":    {Data: serverScript},
		"server.sh":    {Data: []byte("#!/bin/sh\nexec about-server from-shell \"$@\"\n")},
	}))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
