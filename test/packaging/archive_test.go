package packaging

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// A releaseConfig is the part of .goreleaser.yaml that says which files go with the binary.
type releaseConfig struct {
	Archives []struct {
		Files []yaml.Node // each is a pattern, or a mapping that moves files elsewhere
	}
	Nfpms []struct {
		Contents []struct{ Src, Dst string }
	}
}

func TestReleasesCarryTheDocsThatTheirPagesLinkTo(t *testing.T) {
	t.Chdir(testkit.Root())
	var release releaseConfig
	err := yaml.Unmarshal([]byte(read(t, ".goreleaser.yaml")), &release)
	if err != nil {
		t.Fatal(err)
	}

	t.Run("archive", func(t *testing.T) {
		var carried []string
		for _, file := range release.Archives[0].Files {
			carried = append(carried, matching(t, file.Value)...)
		}
		checkLinks(t, carried)
	})

	t.Run("deb", func(t *testing.T) {
		var carried []string
		for _, content := range release.Nfpms[0].Contents {
			for _, file := range matching(t, content.Src) {
				installed := content.Dst
				if strings.HasSuffix(installed, "/") {
					installed += filepath.Base(file)
				}
				if installed == "/usr/share/doc/preheat/"+filepath.ToSlash(file) {
					carried = append(carried, file)
				}
			}
		}
		checkLinks(t, carried)
	})
}

// localLink matches the file in a Markdown link or an HTML attribute. An address has a colon, and does not match.
var localLink = regexp.MustCompile(`(?:\]\(|(?:src|href)=")([^)"#:\s]+)[)"#]`)

// checkLinks fails if the README, or a page under docs, links to a file that is not carried.
func checkLinks(t *testing.T, carried []string) {
	t.Helper()
	var links int
	for _, page := range append(matching(t, "docs/*.md"), "README.md") {
		if !slices.Contains(carried, page) {
			t.Errorf("%s is not carried", page)
		}
		for _, link := range localLink.FindAllStringSubmatch(read(t, page), -1) {
			links++
			target := filepath.Join(filepath.Dir(page), link[1])
			if !slices.Contains(carried, target) {
				t.Errorf("%s links to %s, which is not carried", page, target)
			}
		}
	}
	if links == 0 {
		t.Error("no link was found, so none was checked")
	}
}

func matching(t *testing.T, pattern string) []string {
	t.Helper()
	if pattern == "" {
		return nil
	}
	files, err := filepath.Glob(filepath.Clean(pattern))
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}
