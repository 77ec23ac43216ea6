package agents

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

var (
	boot     = flag.Duration("boot", 0, "how long the slow server takes to start (default: until the model is asked)")
	launches = flag.Int("launches", 0, "how often to launch each client in each way (default: skip the tests)")
)

// Files in the folder that the notes server is given.
const (
	holdFile   = "hold" // the server reads nothing while this exists
	pidFile    = "pid"
	brokenFile = "broken" // the server exits at once while this exists
)

func TestMain(m *testing.M) {
	if len(os.Args) == 4 && os.Args[1] == "notes" {
		serveNotes(os.Args[2], os.Args[3])
		return
	}
	m.Run()
}

// note is what the server answers for a key. Nothing else in a conversation can produce it.
func note(key string) string { return fmt.Sprintf("note-%x", sha256.Sum256([]byte(key)))[:21] }

// serveNotes is a slow MCP server with one tool. It shares no code with preheat.
func serveNotes(dir, bootTime string) {
	_ = os.WriteFile(filepath.Join(dir, pidFile), []byte(strconv.Itoa(os.Getpid())), 0o600)
	if exists(filepath.Join(dir, brokenFile)) {
		os.Exit(1)
	}
	delay, _ := time.ParseDuration(bootTime)
	time.Sleep(delay)
	awaitRelease(dir)
	for in := json.NewDecoder(os.Stdin); ; {
		var request notesRequest
		if in.Decode(&request) != nil {
			return
		}
		fmt.Print(request.reply())
	}
}

// remoteNotes is the same server over HTTP.
func remoteNotes(dir string, bootTime time.Duration) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request notesRequest
		err := json.NewDecoder(r.Body).Decode(&request)
		if request.Method == "initialize" {
			time.Sleep(bootTime)
			awaitRelease(dir)
		}
		switch {
		case err != nil:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case request.reply() == "":
			w.WriteHeader(http.StatusAccepted)
		default:
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, request.reply())
		}
	}
}

func awaitRelease(dir string) {
	for exists(filepath.Join(dir, holdFile)) {
		time.Sleep(20 * time.Millisecond)
	}
}

type notesRequest struct {
	ID     json.RawMessage
	Method string
	Params struct {
		ProtocolVersion string
		Arguments       struct{ Key string }
	}
}

// reply returns the line that answers a request, or "" for any other message.
func (r notesRequest) reply() string {
	if r.ID == nil || r.Method == "" {
		return ""
	}
	answer := `"error":{"code":-32601,"message":"Method not found"}`
	switch r.Method {
	case "initialize":
		answer = fmt.Sprintf(`"result":{"protocolVersion":%q,"capabilities":{"tools":{}},"serverInfo":{"name":"notes","version":"1"}}`,
			r.Params.ProtocolVersion)
	case "tools/list":
		answer = `"result":{"tools":[{"name":"read_note","description":"Read a note.","annotations":{"readOnlyHint":true},` +
			`"inputSchema":{"type":"object","properties":{"key":{"type":"string"}}}}]}`
	case "tools/call":
		answer = fmt.Sprintf(`"result":{"content":[{"type":"text","text":%q}]}`, note(r.Params.Arguments.Key))
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`+"\n", r.ID, answer)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
