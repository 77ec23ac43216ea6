package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Missing skips a test that lacks something from outside. Under PREHEAT_TEST_ALL=1 it fails it.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("PREHEAT_TEST_ALL") == "1" {
		t.Fatalf("%s, and PREHEAT_TEST_ALL=1 lets no test skip", what)
	}
	t.Skip(what)
}

// Program returns the path of a program that test/npm or the PATH provides; see [Missing].
func Program(t testing.TB, name string) string {
	t.Helper()
	if path, err := exec.LookPath(filepath.Join(nodeModules(), ".bin", name)); err == nil {
		return path
	}
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not installed")
	}
	return path
}

// NodeModule returns the folder of a package that test/npm/package.json pins; see [Missing].
func NodeModule(t testing.TB, pkg string) string {
	t.Helper()
	Program(t, "node")
	dir := filepath.Join(nodeModules(), filepath.FromSlash(pkg))
	if _, err := os.Stat(filepath.Join(dir, "package.json")); err != nil {
		Missing(t, pkg+" is not installed: run npm install in test/npm")
	}
	return dir
}

func nodeModules() string { return filepath.Join(Root(), "test", "npm", "node_modules") }
