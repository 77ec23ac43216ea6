//go:build linux

package front

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/testkit"
)

// startNginx runs the configuration that the manual gives, in front of these replicas.
func startNginx(t *testing.T, replicas [2]testkit.Front) (url string) {
	t.Helper()
	nginx, err := exec.LookPath("/usr/sbin/nginx") // which is not on a user's PATH
	if err != nil {
		nginx = testkit.Program(t, "nginx")
	}
	manual, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "deployment.md"))
	documented := regexp.MustCompile("(?s)```nginx\n(.*?)```").FindSubmatch(manual)
	if documented == nil {
		t.Fatal("the manual has no nginx configuration:", err)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := free.Addr().String()

	config := "daemon off; master_process off; pid pid; error_log stderr; events {}\nhttp { access_log off;\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		config += kind + "_temp_path " + kind + ";\n"
	}
	config += strings.NewReplacer("127.0.0.1:8080", address,
		"10.0.0.1:8931", replicas[0].Address, "10.0.0.2:8931", replicas[1].Address).Replace(string(documented[1])) + "}\n"
	dir := testkit.Scratch(t)
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	_ = free.Close()
	proxy := testkit.Start(t, exec.Command(nginx, "-p", dir, "-c", "nginx.conf", "-e", "stderr"))
	t.Cleanup(proxy.Kill)
	testkit.Eventually(t, "nginx has bound its port and written its pid", func() bool {
		_, err := os.Stat(filepath.Join(dir, "pid"))
		return err == nil
	})
	return "http://" + address + "/mcp"
}

func TestStoppingAReplicaLosesNoModernRequest(t *testing.T) {
	t.Parallel()
	const clients, callsAround = 16, 200
	var replicas [2]testkit.Front
	var records [2]testkit.Record
	for i := range replicas {
		records[i] = testkit.NewRecord(t)
		replicas[i] = start(t, testkit.Commands{"db": testkit.Mock(t, "db", "--era", "modern", "--record", records[i].Path)})
		if status, body := get(t, replicas[i], "/readyz", ""); status != http.StatusOK {
			t.Fatal(status, body)
		}
	}
	url := startNginx(t, replicas)

	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	var load sync.WaitGroup
	defer load.Wait()
	defer cancel()
	var calls atomic.Int64
	var enough atomic.Bool
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	for i := range clients {
		load.Go(func() {
			for !enough.Load() {
				n := strconv.FormatInt(calls.Add(1), 10)
				if got, err := call(ctx, client, url, "", "db__db_query", fmt.Sprintf(`{"echo":%q,"sleep_ms":%d}`, n, i%4*10)); got != n || err != nil {
					t.Errorf("call %s: %q, %v", n, got, err)
					enough.Store(true)
				}
			}
		})
	}
	moreCalls := func() {
		goal := calls.Load() + callsAround
		testkit.Eventually(t, "more calls are made", func() bool { return calls.Load() >= goal || enough.Load() })
	}
	moreCalls()
	replicas[0].Terminate()
	if replicas[0].Wait() != 0 {
		t.Error("the replica did not drain:", replicas[0].Stderr())
	}
	moreCalls()
	enough.Store(true)
	load.Wait()

	stopped := len(records[0].Received(mcp.CallTool))
	other := len(records[1].Received(mcp.CallTool))
	if stopped == 0 || int64(stopped+other) != calls.Load() {
		t.Errorf("%d calls were made, and the replicas ran %d and %d", calls.Load(), stopped, other)
	}
}
