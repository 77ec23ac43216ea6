// Package layout holds the shape of the source: its layers, what a launch imports, and its plain style.
package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

const module = "github.com/preheat-mcp/preheat/"

// A source is one Go file of the project, for whichever system.
type source struct {
	*ast.File
	path      string // from the root, with slashes
	positions *token.FileSet
}

func (s source) folder() string { return path.Dir(s.path) }
func (s source) isTest() bool   { return strings.HasSuffix(s.path, "_test.go") }

func (s source) place(node ast.Node) string { return s.positions.Position(node.Pos()).String() }

func sources(t *testing.T) []source {
	t.Helper()
	var all []source
	root := testkit.Root()
	positions := token.NewFileSet()
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != root && (entry.Name() == "node_modules" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case filepath.Ext(name) != ".go":
			return nil
		}
		file, err := parser.ParseFile(positions, name, nil, parser.SkipObjectResolution)
		relative, _ := filepath.Rel(root, name)
		all = append(all, source{file, filepath.ToSlash(relative), positions})
		return err
	})
	if err != nil || len(all) < 100 {
		t.Fatalf("found %d Go files under %s: %v", len(all), root, err)
	}
	return all
}
