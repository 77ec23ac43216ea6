package mock

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
)

// index does the start-up work of a weight and returns how many files it hashed.
func index(root, weight string) (int, error) {
	switch weight {
	case "medium":
		return hashTree(root, 1)
	case "heavy":
		return hashTree(root, 3)
	}
	return 0, nil
}

// hashTree hashes the files in dir and in the folders up to depth below it.
func hashTree(dir string, depth int) (files int, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() && depth > 0 {
			below, _ := hashTree(path, depth-1) // a folder that cannot be read is not indexed
			files += below
		} else if entry.Type().IsRegular() && hashFile(path) == nil {
			files++
		}
	}
	return files, err
}

func hashFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(sha256.New(), file)
	return err
}

func fileTools() []jsonrpc.Value {
	const schema = `{"type":"object","properties":{"path":{"type":"string","description":"A file under the root"}},"required":["path"]}`
	return []jsonrpc.Value{
		tool("hash_file", "Return the SHA-256 digest of a file.", schema),
		tool("count_lines", "Return the number of lines in a file.", schema),
	}
}

func runFileTool(name, root, path string) jsonrpc.Value {
	data, err := readUnder(root, path)
	if err != nil {
		return mcp.ToolError(err.Error())
	}
	if name == "hash_file" {
		sum := sha256.Sum256(data)
		return mcp.TextResult(hex.EncodeToString(sum[:]))
	}
	lines := 0
	for range bytes.Lines(data) {
		lines++
	}
	return mcp.TextResult(strconv.Itoa(lines))
}

// readUnder reads a file by its relative or absolute path, and none outside root.
func readUnder(root, path string) ([]byte, error) {
	root, err := filepath.Abs(root)
	if err == nil && filepath.IsAbs(path) {
		path, err = filepath.Rel(root, path)
	}
	if err != nil {
		return nil, err
	}
	file, err := os.OpenInRoot(root, path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
