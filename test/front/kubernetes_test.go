//go:build unix

package front

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

// A container is the part of a Deployment that can be tried without a cluster.
type container struct {
	Command   []string
	Readiness probe `yaml:"readinessProbe"`
	Liveness  probe `yaml:"livenessProbe"`
}

type probe struct {
	Get struct{ Path string } `yaml:"httpGet"`
}

func documentedContainer(t *testing.T) container {
	t.Helper()
	manual, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "deployment.md"))
	recipe := regexp.MustCompile("(?s)```yaml\n(.*?)---").FindSubmatch(manual)
	if recipe == nil {
		t.Fatal("the manual has no Deployment:", err)
	}
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []container }
			}
		}
	}
	if err := yaml.Unmarshal(recipe[1], &deployment); err != nil {
		t.Fatal(err)
	}
	return deployment.Spec.Template.Spec.Containers[0]
}

func TestTheKubernetesRecipeServesWithABrokenServer(t *testing.T) {
	t.Parallel()
	recipe := documentedContainer(t)
	home := testkit.Home(t)
	config := testkit.Commands{"fs": testkit.Mock(t, "fs", "--era", "modern"), "db": testkit.Mock(t, "db", "--exit", "1")}.File(t)
	here := strings.NewReplacer("/config/servers.json", config, "/state", string(home), "0.0.0.0:8931", "127.0.0.1:0", "$(NAMESPACE)", "tools")
	var args []string
	for _, arg := range recipe.Command[1:] {
		args = append(args, here.Replace(arg))
	}
	f := testkit.StartFront(t, testkit.Command(t, home, args...))

	testkit.Eventually(t, "the replica passes its readiness probe", func() bool {
		status, _ := get(t, f, recipe.Readiness.Get.Path, "")
		return status == http.StatusOK
	})
	for host, want := range map[string]int{
		"preheat:8931": http.StatusOK, "preheat.tools:8931": http.StatusOK, "preheat.tools.svc:8931": http.StatusOK,
		"preheat.tools.svc.cluster.local:8931": http.StatusOK, "preheat.example:8931": http.StatusForbidden,
	} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+f.Address+recipe.Liveness.Get.Path, nil)
		request.Host = host
		status, body, err := do(http.DefaultClient, request)
		if status != want {
			t.Errorf("under the name %s: %d %s %v", host, status, body, err)
		}
	}
}
