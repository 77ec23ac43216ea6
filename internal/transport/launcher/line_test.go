package launcher

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

func TestLinesThatAreUnderstood(t *testing.T) {
	for _, c := range []struct {
		line, pkg, bin, args string
		flags                map[string]string
	}{
		{"npx p", "p", "", "", nil},
		{"npx -y @s/p@1 -y -- --port 7", "@s/p@1", "", "-y -- --port 7", map[string]string{"yes": "true"}},
		{"/opt/bin/npx -q -- p a", "p", "", "a", map[string]string{"loglevel": "warn"}},
		{"npx -p p b a", "p", "b", "a", map[string]string{"package": "p"}},
		{"npx --package=p b", "p", "b", "", map[string]string{"package": "p"}},
		{"npx --registry http://r --offline p", "p", "", "", map[string]string{"registry": "http://r", "offline": "true"}},
		{"npx --no-install p", "p", "", "", map[string]string{"yes": "false"}},
		{"npm exec p a --yes -- --port=7", "p", "", "a --port=7", map[string]string{"yes": "true"}},
		{"npm x --package p -- b", "p", "b", "", map[string]string{"package": "p"}},
		{`CMD.exe /C C:\node\npx.cmd p C:\notes`, "p", "", `C:\notes`, nil},
	} {
		l := read(strings.Fields(c.line), true)
		if !l.understood || l.Package != c.pkg || l.bin != c.bin || strings.Join(l.args, " ") != c.args || !maps.Equal(l.flags, c.flags) {
			t.Errorf("%s reads as %+v", c.line, l)
		}
	}
}

func TestOtherLinesOnlyNameTheirPackage(t *testing.T) {
	for line, want := range map[string]string{
		"npx":                          "",
		"npx -y":                       "",
		"npx --unknown p":              "p",
		"npx --yes=false p":            "p",
		"npx --prefix /x p":            "p",
		"npx -p a -p b c":              "a",
		"npx -p a":                     "a",
		"npx -c line":                  "line",
		"npx --registry --offline p":   "p",
		"npm exec p --port=7":          "p",
		"npm exec --yes false p":       "false",
		"cmd /c npx p %HOME%":          "p",
		"cmd /c npx p && echo":         "p",
		"bunx p":                       "p",
		"uvx -p 3.12 p":                "p",
		"uvx --from p --with q tool x": "p",
	} {
		l := read(strings.Fields(line), true)
		if l.understood || l.Package != want || l.Empty() != (want == "") {
			t.Errorf("%s reads as %+v, want the package %q and no more", line, l, want)
		}
	}
}

func TestCmdIsFollowedOnlyOnWindows(t *testing.T) {
	l := read([]string{"cmd.exe", "/c", "npx", "p"}, false)
	if l.understood || l.Package != "p" {
		t.Errorf("read %+v", l)
	}
}

func TestALineInOneString(t *testing.T) {
	l := Read([]string{"npx -y p a", "b"})
	if !l.understood || l.Package != "p" || !slices.Equal(l.args, []string{"a", "b"}) {
		t.Errorf("read %+v", l)
	}
	if l := Read([]string{`npx p "a b"`}); l.understood {
		t.Errorf("quotes were split as %q", l.args)
	}
}

func TestOtherCommandsAreNoLines(t *testing.T) {
	for _, command := range [][]string{nil, {""}, {"node", "npx"}, {"npm"}, {"npm", "start"}, {"cmd", "/c", "dir"}} {
		if l := Read(command); l.Name != "" {
			t.Errorf("%q reads as %+v", command, l)
		}
	}
}

func TestRequests(t *testing.T) {
	for _, c := range []struct {
		written          string
		selector         selector
		accepts, refuses string
	}{
		{"@s/p", byName, "0.0.1 2.0.0-rc.1", ""},
		{"p@*", byWildcard, "3.0.0", ""},
		{"p@latest", byTag, "", ""},
		{"p@vnext", byTag, "", ""},
		{"@s/p@1.2.3-rc.1", byPin, "1.2.3-rc.1", "1.2.3"},
		{"p@1", byRange, "1.0.0 1.9.9", "0.9.0 2.0.0 1.5.0-rc.1"},
		{"p@1.2.x", byRange, "1.2.0 1.2.10", "1.3.0"},
		{"p@~1.2.3", byRange, "1.2.3 1.2.10", "1.2.2 1.3.0"},
		{"p@~1", byRange, "1.9.0", "2.0.0"},
		{"p@^1.2.3", byRange, "1.2.3 1.10.0", "1.2.2 2.0.0"},
		{"p@^0.2.3", byRange, "0.2.4", "0.3.0"},
		{"p@^0.0.3", byRange, "0.0.3", "0.0.4"},
		{"p@^0.0", byRange, "0.0.9", "0.1.0"},
		{"p@>=1.2", byRange, "1.2.0 9.0.0", "1.1.9"},
	} {
		r, ok := parseRequest(c.written)
		if !ok || r.selector != c.selector {
			t.Errorf("%s reads as %+v, %v", c.written, r, ok)
		}
		for _, version := range strings.Fields(c.accepts) {
			if !r.accepts(version) {
				t.Errorf("%s refuses %s", c.written, version)
			}
		}
		for _, version := range strings.Fields(c.refuses) {
			if r.accepts(version) {
				t.Errorf("%s accepts %s", c.written, version)
			}
		}
	}
}

func TestRequestsThatOnlyNpmCanFollow(t *testing.T) {
	for _, written := range []string{
		"", ".", "./p", "../p", "/p", "o/r", "github:o/r", "git+https://h/r", "https://h/p.tgz", "p.tgz", "@s", "@s/../p",
		"p@", "p@npm:q", "p@npm:q@1", "p@file:q", "p@x", "p@v1", "p@>1", "p@1 || 2", "p@^1.0.0-rc.1", "p@1.2.3+build",
	} {
		r, ok := parseRequest(written)
		if ok {
			t.Errorf("%q reads as %+v", written, r)
		}
	}
}

func TestNpmrc(t *testing.T) {
	const content = "; a comment\r\nplain = a b ; why\nquoted=\"x;y\\n\"\nsingle='#'\nescaped=a\\#b\\c\nbare\n" +
		"list[]=1\nlist[]=2\n//${HOST}/:_authToken=${TOKEN}\nunset=${NONE}${NONE?}\nkept=\\${TOKEN}\n"
	got, err := parseNpmrc(content, variables{"TOKEN=old", "TOKEN=t", "HOST=h"})
	want := map[string]string{
		"plain": "a b", "quoted": "x;y\n", "single": "#", "escaped": `a#b\c`, "bare": "true", "list": "1\n\n2",
		"//h/:_authToken": "t", "unset": "${NONE}", "kept": "${TOKEN}",
	}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
}

// A name that is understood becomes part of a path, so it must never lead out of node_modules.
func FuzzReading(f *testing.F) {
	for _, seed := range []string{"npx -y @s/p@^1.2 a", "npm exec --package p -- b", "cmd /c npx -p", "a=\"${B?}\" ; c\n[d]"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		_, _ = parseNpmrc(input, variables{"B=${B}"})
		r, ok := parseRequest(read(strings.Split(input, " "), true).Package)
		if ok && (strings.Contains("/"+r.name, "/.") || strings.ContainsAny(r.name, `\:`) || strings.Count(r.name, "/") > 1) {
			t.Errorf("%q gives the name %q", input, r.name)
		}
	})
}
