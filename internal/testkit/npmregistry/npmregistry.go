// Package npmregistry is an npm registry on loopback, so that tests and the benchmark can use the
// real npx without a network.
package npmregistry

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"sync"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// firstYear is when a package's first release is said to have come out. Each later one follows after a year.
const firstYear = 2001

// A Registry serves the packages that were published to it. It is safe for concurrent use.
type Registry struct {
	server *httptest.Server

	mu       sync.Mutex
	packages map[string][]*release // by name, the latest last
	requests int
	silent   bool
}

// A release is one version of a package. Its archive is made when it is first needed.
type release struct {
	manifest jsonrpc.Value
	archive  func() ([]byte, error)
}

func (r *release) version() string { return r.manifest.Get("version").Text() }

// Start returns an empty registry.
func Start() *Registry {
	r := &Registry{packages: map[string][]*release{}}
	r.server = httptest.NewServer(r)
	return r
}

// Npmrc returns the content of an .npmrc under which npm talks to this registry alone.
func (r *Registry) Npmrc() string {
	return "registry=" + r.URL() + "\naudit=false\nfund=false\nupdate-notifier=false\n"
}

// URL returns the registry's address.
func (r *Registry) URL() string { return r.server.URL }

// Close makes the registry refuse connections. It may be called again.
func (r *Registry) Close() {
	r.server.CloseClientConnections()
	r.server.Close()
}

// FallSilent makes the registry take requests and never answer them.
func (r *Registry) FallSilent() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.silent = true
}

// Asked returns how many requests have come since it was last called.
func (r *Registry) Asked() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	requests := r.requests
	r.requests = 0
	return requests
}

// Publish adds the package in files, and makes it the latest version.
func (r *Registry) Publish(files fs.FS) error {
	manifest, err := fs.ReadFile(files, "package.json")
	if err != nil {
		return err
	}
	added := &release{
		manifest: bytes.TrimSpace(manifest),
		archive:  sync.OnceValues(func() ([]byte, error) { return pack(files) }),
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	name := added.manifest.Get("name").Text()
	r.packages[name] = append(r.packages[name], added)
	return nil
}

// PublishInstalled publishes all that npm has installed in a project. The versions at the top of its tree are the latest.
func (r *Registry) PublishInstalled(project string) error {
	lock, err := os.ReadFile(filepath.Join(project, "node_modules", ".package-lock.json"))
	if err != nil {
		return err
	}
	var nested, top []string
	for location := range jsonrpc.Value(lock).Get("packages").Members() {
		if bytes.Contains(location, []byte("/node_modules/")) {
			nested = append(nested, location.Text())
		} else {
			top = append(top, location.Text())
		}
	}
	for _, location := range append(nested, top...) {
		err = errors.Join(err, r.Publish(os.DirFS(filepath.Join(project, location))))
	}
	return err
}

// ServeHTTP answers /NAME with a package's versions, and /NAME?archive=VERSION with the files of one.
func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	name := request.URL.Path[1:]
	r.mu.Lock()
	r.requests++
	silent := r.silent
	releases := r.packages[name]
	r.mu.Unlock()
	if silent {
		<-request.Context().Done()
		return
	}
	body, err := r.answer(name, releases, request.URL.Query().Get("archive"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusNotFound)
		return
	}
	_, _ = w.Write(body) // npm reports a reply that is cut short
}

func (r *Registry) answer(name string, releases []*release, archived string) ([]byte, error) {
	if len(releases) == 0 {
		return nil, fmt.Errorf("there is no package %s", name)
	}
	versions := jsonrpc.EmptyObject
	times := jsonrpc.EmptyObject
	for i, each := range releases {
		archive, err := each.archive()
		if err != nil || each.version() == archived {
			return archive, err
		}
		sum := sha512.Sum512(archive)
		dist := jsonrpc.Object(
			jsonrpc.F("tarball", jsonrpc.String(r.URL()+"/"+name+"?archive="+each.version())),
			jsonrpc.F("integrity", jsonrpc.String("sha512-"+base64.StdEncoding.EncodeToString(sum[:]))))
		versions = versions.Set(each.manifest.Set(dist, "dist"), each.version())
		published := time.Date(firstYear+i, time.January, 1, 0, 0, 0, 0, time.UTC)
		times = times.Set(jsonrpc.String(published.Format(time.RFC3339)), each.version())
	}
	latest := jsonrpc.Object(jsonrpc.F("latest", jsonrpc.String(releases[len(releases)-1].version())))
	return jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(name)), jsonrpc.F("dist-tags", latest),
		jsonrpc.F("versions", versions), jsonrpc.F("time", times)), nil
}

// pack makes a package's archive. Compressing it would only cost time.
func pack(files fs.FS) ([]byte, error) {
	var packed bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&packed, gzip.NoCompression)
	if err != nil {
		return nil, err
	}
	archive := tar.NewWriter(zipper)
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if name == "node_modules" {
			return fs.SkipDir
		}
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		err = archive.WriteHeader(&tar.Header{Name: path.Join("package", name), Mode: 0o755, Size: int64(len(content))})
		if err != nil {
			return err
		}
		_, err = archive.Write(content)
		return err
	})
	err = errors.Join(err, archive.Close(), zipper.Close())
	return packed.Bytes(), err
}
