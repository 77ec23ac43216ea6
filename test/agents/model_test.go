package agents

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

// A call is a tool call that the model wants to make, with its arguments as JSON.
// A tool of the client's own has no server.
type call struct{ server, tool, arguments string }

func (c call) name() string {
	if c.server == "" {
		return c.tool
	}
	return "mcp__" + c.server + "__" + c.tool
}

// A turn is one prompt, with the calls that the model makes for it if its first request offers them.
type turn struct {
	prompt  string
	calls   []call
	onAsked func()

	asked, over chan struct{} // closed at the turn's first request, and at its last

	// The rest may be read once over is closed.
	askedAt, overAt time.Time
	first, last     string // the requests
	offered         bool
	steps           []step
}

func newTurn(calls ...call) *turn {
	return &turn{prompt: "Look up " + rand.Text()[:8], calls: calls, asked: make(chan struct{}), over: make(chan struct{})}
}

// A step is one tool use, as a client's API spells it. The zero step ends the turn.
type step struct{ tool, input string }

// A dialect is how one client offers tools and is told to use them.
type dialect struct {
	steps  func(request string, c call) []step // nil if the request does not offer the call
	events func(s step) []string
}

// A model is a scripted model behind Anthropic's and OpenAI's streaming APIs.
// It refuses all else, so it also serves as the proxy that keeps a client off the network.
type model struct {
	mu   sync.Mutex
	turn *turn
}

func (m *model) expect(t *turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.turn = t
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	d, known := map[string]dialect{
		"/v1/messages":  {claudeSteps, anthropicEvents},
		"/v1/responses": {codexSteps, openAIEvents},
	}[r.URL.Path]
	body, err := io.ReadAll(r.Body)
	if !known || r.Method != http.MethodPost || err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range d.events(m.next(string(body), d)) {
		var head struct{ Type string }
		_ = json.Unmarshal([]byte(event), &head)
		fmt.Fprintf(w, "event: %s\ndata: %s\n\n", head.Type, event)
	}
}

func (m *model) next(request string, d dialect) step {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.turn
	if t == nil || isClosed(t.over) || !strings.Contains(request, t.prompt) || isAside(request) {
		return step{}
	}
	if !isClosed(t.asked) {
		t.first = request
		t.askedAt = time.Now()
		t.offered = true
		for _, c := range t.calls {
			steps := d.steps(request, c)
			t.steps = append(t.steps, steps...)
			t.offered = t.offered && steps != nil
		}
		if t.onAsked != nil {
			t.onAsked()
		}
		close(t.asked)
	}
	if len(t.steps) == 0 {
		t.last = request
		t.overAt = time.Now()
		close(t.over)
		return step{}
	}
	s := t.steps[0]
	t.steps = t.steps[1:]
	return s
}

// isAside reports whether a request quotes the prompt for another end, such as a title for the session.
func isAside(request string) bool {
	var fields struct {
		Text struct{ Format json.RawMessage }
	}
	_ = json.Unmarshal([]byte(request), &fields)
	return fields.Text.Format != nil || !strings.Contains(request, `"tools":[{`)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// claudeSteps loads the tool's schema first if the request gives only its name.
func claudeSteps(request string, c call) []step {
	use := step{c.name(), c.arguments}
	switch {
	case strings.Contains(request, `"name":"`+c.name()+`"`):
		return []step{use}
	case strings.Contains(request, c.name()):
		return []step{{"ToolSearch", `{"query":"select:` + c.name() + `"}`}, use}
	}
	return nil
}

// codexSteps calls the tool from a script, since Codex names only the server to the model.
func codexSteps(request string, c call) []step {
	if !strings.Contains(request, "mcp__"+c.server) {
		return nil
	}
	return []step{{"exec", fmt.Sprintf("text(await tools.%s(%s))", c.name(), c.arguments)}}
}

func anthropicEvents(s step) []string {
	block := `{"type":"text","text":""}`
	delta := `{"type":"text_delta","text":"Done."}`
	stop := "end_turn"
	if s.tool != "" {
		block = fmt.Sprintf(`{"type":"tool_use","id":"toolu_%s","name":%q,"input":{}}`, rand.Text(), s.tool)
		delta = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%s}`, quote(s.input))
		stop = "tool_use"
	}
	const usage = `"usage":{"input_tokens":10,"output_tokens":10}`
	return []string{
		`{"type":"message_start","message":{"id":"msg_` + rand.Text() + `","type":"message","role":"assistant","model":"scripted","content":[],` + usage + `}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + stop + `"},` + usage + `}`,
		`{"type":"message_stop"}`,
	}
}

func openAIEvents(s step) []string {
	item := `{"type":"message","role":"assistant","content":[{"type":"output_text","text":"Done."}]}`
	if s.tool != "" {
		item = fmt.Sprintf(`{"type":"custom_tool_call","call_id":"call_%s","name":%q,"input":%s}`, rand.Text(), s.tool, quote(s.input))
	}
	response := `"response":{"id":"resp_` + rand.Text() + `"}}`
	return []string{
		`{"type":"response.created",` + response,
		`{"type":"response.output_item.done","item":` + item + `}`,
		`{"type":"response.completed",` + response,
	}
}

// quote spells a string or a list of strings for JSON, and so for TOML too.
func quote[T string | []string](value T) string {
	quoted, _ := json.Marshal(value)
	return string(quoted)
}
