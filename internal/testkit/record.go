package testkit

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// A Record reads what mock servers wrote with --record. Each method reads the file anew.
type Record struct{ Path string }

// NewRecord names a file to pass to --record.
func NewRecord(t testing.TB) Record { return Record{filepath.Join(Scratch(t), "record")} }

// Starts returns the process id of each start, in order.
func (r Record) Starts() (pids []int) {
	r.each("start", func(pid int, _ string) { pids = append(pids, pid) })
	return pids
}

// Children returns the process ids that --fault grandchild started.
func (r Record) Children() (pids []int) {
	r.each("child", func(_ int, detail string) {
		pid, _ := strconv.Atoi(detail)
		pids = append(pids, pid)
	})
	return pids
}

// Received returns the messages of one method that reached the servers, or all for "".
func (r Record) Received(method string) (messages []jsonrpc.Message) {
	r.each("got", func(_ int, detail string) {
		if m, err := jsonrpc.Parse([]byte(detail)); err == nil && (method == "" || m.Method == method) {
			messages = append(messages, m)
		}
	})
	return messages
}

func (r Record) each(event string, visit func(pid int, detail string)) {
	data, _ := os.ReadFile(r.Path) // absent until the first start
	for line := range strings.Lines(string(data)) {
		line, whole := strings.CutSuffix(line, "\n")
		if fields := strings.SplitN(line, " ", 3); whole && len(fields) == 3 && fields[1] == event {
			pid, _ := strconv.Atoi(fields[0])
			visit(pid, fields[2])
		}
	}
}
