// Package docs checks the manual against the binary.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// A page is a Markdown file of the manual.
type page struct {
	path string // from the root of the repository
	text string
}

var (
	codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```")
	codeSpan  = regexp.MustCompile("`([^`]+)`")
	link      = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// GitHub leaves these characters out of a heading's anchor.
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func readPage(t *testing.T, path string) page {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testkit.Root(), path))
	if err != nil {
		t.Fatal(err)
	}
	return page{path: path, text: strings.ReplaceAll(string(text), "\r\n", "\n")}
}

// docsFolder returns the pages under docs.
func docsFolder(t *testing.T) []page {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(testkit.Root(), "docs", "*.md"))
	if err != nil || len(files) == 0 {
		t.Fatal("the manual has no pages:", err)
	}
	var pages []page
	for _, file := range files {
		pages = append(pages, readPage(t, "docs/"+filepath.Base(file)))
	}
	return pages
}

func allPages(t *testing.T) []page {
	t.Helper()
	pages := docsFolder(t)
	for _, name := range []string{"README.md", "CHANGELOG.md", "CONTRIBUTING.md", "ARCHITECTURE.md"} {
		pages = append(pages, readPage(t, name))
	}
	return pages
}

// prose returns the page without its blocks of code.
func (p page) prose() string { return codeBlock.ReplaceAllString(p.text, "") }

// blocks returns the page's blocks of code in one language.
func (p page) blocks(language string) []string {
	var blocks []string
	for _, match := range codeBlock.FindAllStringSubmatch(p.text, -1) {
		if match[1] == language {
			blocks = append(blocks, match[2])
		}
	}
	return blocks
}

func (p page) anchors() []string {
	var anchors []string
	for _, title := range captures(heading, p.prose()) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(title), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) []string {
	var groups []string
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	return groups
}

func TestEveryLinkResolves(t *testing.T) {
	t.Parallel()
	for _, from := range allPages(t) {
		for _, target := range captures(link, from.prose()) {
			if strings.Contains(target, "://") {
				continue
			}
			file, anchor, hasAnchor := strings.Cut(target, "#")
			path := from.path
			if file != "" {
				path = filepath.Join(filepath.Dir(from.path), file)
			}
			_, err := os.Stat(filepath.Join(testkit.Root(), path))
			if err != nil {
				t.Errorf("%s links to %s: %v", from.path, target, err)
				continue
			}
			if hasAnchor && !slices.Contains(readPage(t, path).anchors(), anchor) {
				t.Errorf("%s links to %s, but that page has no such heading", from.path, target)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	t.Parallel()
	targets := captures(link, readPage(t, "README.md").prose())
	for _, p := range docsFolder(t) {
		if !slices.Contains(targets, p.path) {
			t.Errorf("the README does not link to %s", p.path)
		}
	}
}
