//go:build linux

// Package chaos_test has servers and the keeper killed, hung and made noisy under concurrent calls,
// every process stopped and continued, and clients pause, over every front and in every start mode.
//
// The seed fixes what each caller does; the order in which callers meet is the scheduler's.
// The long form is
//
//	go test ./test/chaos -v -timeout 2h -long
package chaos_test

import (
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/preheat-mcp/preheat/internal/cli"
	"github.com/preheat-mcp/preheat/internal/state"
)

var (
	long = flag.Bool("long", false, "make 100,000 calls and 1,000 kills for each front and start mode")
	seed = flag.Uint64("seed", 1, "the seed")
)

// TestMain lets the test binary stand in for preheat, since only a process itself can count its goroutines.
func TestMain(m *testing.M) {
	if len(os.Args) < 2 || strings.HasPrefix(os.Args[1], "-") {
		os.Exit(m.Run())
	}
	if i := slices.Index(os.Args, "--home"); i >= 0 {
		asked := make(chan os.Signal, 1)
		signal.Notify(asked, syscall.SIGUSR1)
		go func() {
			for range asked {
				reportUsage(os.Args[i+1])
			}
		}()
	}
	os.Exit(cli.Main())
}

// usage is what a process holds.
type usage struct{ goroutines, descriptors, heapKiB int }

const usageFormat = "%d goroutines, %d descriptors, %d KiB"

func (u usage) String() string {
	return fmt.Sprintf(usageFormat, u.goroutines, u.descriptors, u.heapKiB)
}

func usagePath(dir string, pid int) string { return filepath.Join(dir, "usage-"+strconv.Itoa(pid)) }

func reportUsage(dir string) {
	// Descriptors come first, or finalizers would hide the ones that were never closed.
	open, _ := os.ReadDir("/proc/self/fd")
	runtime.GC()
	runtime.GC() // a sync.Pool survives one
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	now := usage{runtime.NumGoroutine(), len(open), int(memory.HeapAlloc >> 10)}
	_ = state.Replace(usagePath(dir, os.Getpid()), []byte(now.String()), 0o600, nil) // the test misses the file
}
