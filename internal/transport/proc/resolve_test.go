package proc

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/transport"
)

func writeFile(t *testing.T, path, content string, mode os.FileMode) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), mode)); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestResolve(t *testing.T) {
	root := t.TempDir()
	program := func(path string) string {
		if runtime.GOOS == "windows" {
			writeFile(t, filepath.Join(root, path), "for another shell", 0o700)
			path += ".cmd"
		}
		return writeFile(t, filepath.Join(root, path), "", 0o700)
	}
	npx := program("bin/npx")
	local := program("project/tools/local")
	spaced := program("my apps/my tool")
	own := program("home/own")
	writeFile(t, filepath.Join(root, "first", "npx"), "not a program", 0o600)
	path := strings.Join([]string{filepath.Join(root, "first"), filepath.Join(root, "bin"), "tools"}, string(filepath.ListSeparator))
	home := filepath.Join(root, "home")

	for written, want := range map[string][]string{
		"npx":                     {npx},
		" npx ":                   {npx},
		"local":                   {local},
		"./tools/local":           {local},
		"../my apps/my tool":      {spaced},
		spaced:                    {spaced},
		`"` + spaced + `" -v`:     {spaced, "-v"},
		"~/own":                   {own},
		`npx  -y 'a b' "" ~ ~bob`: {npx, "-y", "a b", "", home, "~bob"},
	} {
		got, err := Resolve(server.Spec{
			Command: []string{written, "~/as is"},
			Dir:     filepath.Join(root, "project"),
			Env:     []string{"PATH=overridden", "PATH=" + path, homeVariable + "=" + home},
		})
		want = append(want, "~/as is")
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("Resolve(%q) = %q, %v; want %q", written, got, err, want)
		}
	}
}

func TestWhatCannotStartSaysWhy(t *testing.T) {
	dir := t.TempDir()
	plain := writeFile(t, filepath.Join(dir, "notes.txt"), "", 0o600)
	for _, c := range []struct {
		command, dir, want string
		notFound           bool
	}{
		{"npx", dir, `command "npx" was not found in PATH (` + dir, true},
		{"npx --token hunter2hunter2", dir, `command "npx" was not found`, true},
		{"./server", dir, filepath.Join(dir, "server") + " was not found", true},
		{plain, dir, plain + " is not an executable file", false},
		{" ", dir, "its command is empty", false},
		{"npx", filepath.Join(dir, "gone"), "working folder " + filepath.Join(dir, "gone"), false},
	} {
		_, err := Start(server.Spec{Command: []string{c.command}, Dir: c.dir, Env: []string{"PATH=" + dir}}, newRecorder())
		if !errors.Is(err, transport.ErrCannotStart) || !strings.Contains(err.Error(), c.want) || errors.Is(err, exec.ErrNotFound) != c.notFound {
			t.Errorf("Start(%q) = %v, want %q", c.command, err, c.want)
		}
	}
}

var awkwardArguments = []string{
	"plain", "", "two words", `"`, `say "hi"`, `{"a": "b c"}`, `trailing\`, `C:\my dir\`, `\"`, "it's", "é 世界", "tab\there",
	"a&b", "a|b", "<a>", "^", "(a)", "a,b;c=d", "!PATH!", "$HOME", "*", `" & echo injected & "`,
}

var percentArguments = []string{"100%", "%PATH%", "%1", "a%20b%20c"}

func wantArgumentsIntact(t *testing.T, s server.Spec, args []string) {
	t.Helper()
	s.Command = append(s.Command, args...)
	line := next(t, start(t, s).recorder.stderr)
	var got []string
	if err := json.Unmarshal([]byte(line), &got); err != nil || !slices.Equal(got, args) {
		t.Errorf("the server got\n%s, want\n%q", line, args)
	}
}

func TestArgumentsArriveIntact(t *testing.T) {
	wantArgumentsIntact(t, actor("args"), slices.Concat(awkwardArguments, percentArguments))
}

func FuzzSplit(f *testing.F) {
	f.Add(`npx -y "a b" '' c"d`)
	f.Fuzz(func(t *testing.T, line string) {
		words := split(line)
		var quoted []string
		for _, word := range words {
			quoted = append(quoted, `"`+strings.ReplaceAll(word, `"`, `"'"'"`)+`"`)
		}
		if again := split(strings.Join(quoted, " ")); len(words) == 0 || !slices.Equal(again, words) {
			t.Errorf("split(%q) = %q, which quoted splits into %q", line, words, again)
		}
	})
}
