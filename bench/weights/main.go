// Weights profiles a light, a medium and a heavy server over a tree of 2,002 files and 32 MB, to
// show that start-up work moves connect and leaves list and call alone.
//
//	go run ./bench/weights [flags of preheat profile]
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/preheat-mcp/preheat/internal/inspect/demo"
	"github.com/preheat-mcp/preheat/internal/server"
)

func main() {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // profile stops by itself, and then the tree is removed
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "weights:", err)
		os.Exit(1)
	}
}

func run(flags []string, stdout io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "preheat-weights-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	root := filepath.Join(dir, "tree")
	binary := filepath.Join(dir, "preheat.exe")
	config := filepath.Join(dir, "mcp.json")
	if err := plant(root); err != nil {
		return err
	}
	if output, err := exec.Command("go", "build", "-o", binary, "github.com/preheat-mcp/preheat/cmd/preheat").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}

	var servers []server.Spec
	args := []string{"profile", "-c", config, "--sessions", "30", "--calls", "100"}
	for _, weight := range []string{"light", "medium", "heavy"} {
		servers = append(servers, server.Spec{Name: weight, Command: []string{binary, "mock", weight, "--weight", weight, "--root", root}})
		args = append(args, "--call", weight+`/hash_file={"path":"0.txt"}`, "--call", weight+`/count_lines={"path":"1.txt"}`)
	}
	if err := os.WriteFile(config, demo.Config(servers), 0o600); err != nil {
		return err
	}
	profile := exec.Command(binary, append(args, flags...)...)
	profile.Stdout = stdout
	profile.Stderr = os.Stderr
	return profile.Run()
}

// plant writes 2 files in root, 200 one folder down, 600 two down and 1,200 three down.
func plant(root string) error {
	content := []byte(strings.Repeat(strings.Repeat("x", 79)+"\n", 200))
	for depth, files := range []int{2, 200, 600, 1200} {
		for i := range files {
			dir := filepath.Join(root, strings.Repeat(fmt.Sprintf("d%d/", i%10), depth))
			if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, fmt.Sprintf("%d.txt", i)), content, 0o600)); err != nil {
				return err
			}
		}
	}
	return nil
}
