package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/preheat-mcp/preheat/internal/testkit/npmregistry"
)

const module = "github.com/preheat-mcp/preheat"

// A workbench is what the suites of one run share.
type workbench struct {
	ctx     context.Context
	effort  float64
	scratch string
	root    string // the module's folder

	preheat, empty, relay, httpRelay string
	// mocks is a copy of preheat. Were the servers the same file, they would share the shim's
	// pages and make its memory look smaller than it is.
	mocks string

	registry *npmregistry.Registry // nil until a suite needs real servers
}

func newWorkbench(ctx context.Context, o options) (*workbench, error) {
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	if err != nil {
		return nil, fmt.Errorf("run it inside a checkout of preheat: %w", err)
	}
	scratch, err := os.MkdirTemp("", "bench-")
	if err != nil {
		return nil, err
	}
	program := func(name string) string {
		if runtime.GOOS == "windows" {
			name += ".exe"
		}
		return filepath.Join(scratch, name)
	}
	w := &workbench{
		ctx: ctx, effort: o.effort, scratch: scratch, root: strings.TrimSpace(string(root)),
		preheat: program("preheat"), empty: program("empty"), relay: program("relay"),
		httpRelay: program("httprelay"), mocks: program("mocks"),
	}
	err = w.build(o.binary)
	if err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

// build makes the programs as a release is made. If a preheat is given, it takes that one.
func (w *workbench) build(given string) error {
	compile := exec.CommandContext(w.ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", w.scratch, "./bench/floor/...")
	compile.Dir = w.root
	compile.Env = append(os.Environ(), "CGO_ENABLED=0")
	if given == "" {
		compile.Args = append(compile.Args, "./cmd/preheat")
		given = w.preheat
	}
	output, err := compile.CombinedOutput()
	if err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	binary, err := os.ReadFile(given)
	if err != nil {
		return err
	}
	// Both are written anew, since the way in which a file was written decides how the page cache holds it.
	return errors.Join(os.WriteFile(w.preheat, binary, 0o700), os.WriteFile(w.mocks, binary, 0o700))
}

func (w *workbench) close() error {
	if w.registry != nil {
		w.registry.Close()
	}
	return os.RemoveAll(w.scratch)
}
