package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/preheat-mcp/preheat/internal/config/document"
	"github.com/preheat-mcp/preheat/internal/text"
)

// MaxFile is the size of the largest file that is read.
const MaxFile = 64 << 20

// ReadDocument parses the file at path. The file's name gives the syntax, or else its content does,
// for which usual is tried first. Its errors name the file.
func ReadDocument(path string, usual document.Syntax) (*document.Document, error) {
	raw, err := ReadBytes(path)
	if err != nil {
		return nil, err
	}
	doc, err := document.Parse(raw, syntaxOf(path, raw, usual))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return doc, nil
}

func syntaxOf(path string, raw []byte, usual document.Syntax) document.Syntax {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json", ".jsonc":
		return document.JSON
	case ".toml":
		return document.TOML
	case ".yaml", ".yml":
		return document.YAML
	}
	for _, syntax := range []document.Syntax{usual, document.TOML, document.YAML} {
		doc, err := document.Parse(raw, syntax)
		if err != nil {
			continue
		}
		// YAML would also take JSON with mistakes in it, so a map in braces does not count.
		if syntax == usual || doc.Root.Kind() == document.Map && !strings.HasPrefix(doc.Source(doc.Root), "{") {
			return syntax
		}
	}
	return usual
}

// ReadBytes reads a file of at most [MaxFile] bytes. Its errors name the file.
func ReadBytes(path string) ([]byte, error) {
	raw, err := readAtMost(path, MaxFile+1)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%s: %w", path, failure.Err)
	}
	if len(raw) > MaxFile {
		return nil, fmt.Errorf("%s: it is larger than the limit of %s", path, text.Bytes(MaxFile))
	}
	return raw, err
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var content bytes.Buffer
	content.Grow(int(min(info.Size(), limit)) + bytes.MinRead)
	_, err = content.ReadFrom(io.LimitReader(file, limit))
	return content.Bytes(), err
}

// readText reads a file as UTF-8 with no byte order mark. Its errors name the file.
func readText(path string) (string, error) {
	raw, err := ReadBytes(path)
	if err != nil {
		return "", err
	}
	content, err := document.Decode(raw)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return string(content), nil
}
