package session_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/proxy/session"
	"github.com/preheat-mcp/preheat/internal/proxy/upstream"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state/journal"
)

// TestNoWriteRestsOnAFalsehood plays histories of sessions in which folder, credentials, client and
// program change at random, and the server is killed or changes unnoticed. A scripted model believes
// all that it reads. The server checks each call that can write against what the model believed
// when it issued the call.
func TestNoWriteRestsOnAFalsehood(t *testing.T) {
	const histories, sessions = 60, 10
	var total tally
	for seed := range uint64(histories) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h := newHistory(t, seed, &total)
				for range sessions {
					h.playSession()
				}
			})
		})
	}
	// Without these the property could hold only because nothing was cached, or nothing was sent.
	if total.falseStarts == 0 || total.statesLost == 0 || total.writes == 0 {
		t.Errorf("the histories are too tame: %+v", total)
	}
	t.Logf("%+v", total)
}

type tally struct{ writes, refusals, falseStarts, statesLost int }

var truthClients = mcp.Clients{
	{Name: "reports", FallsBack: true, ReportsFailedStarts: true},
	{Name: "lists-once", FallsBack: true, IgnoresListChanges: true},
	{Name: "plain"},
}

// circumstances are what a server's answers may depend on.
type circumstances struct {
	folder, credentials, client, program string
	unseen                               string // It changes with no sign, as a remote database does.
}

// facts are what the server says or holds, or what the model believes that it does.
type facts struct {
	instructions string
	description  string // of the tool "write"
	argument     string // the one that "write" requires
	selected     string // what the tool "select" has left in the process; empty for nothing
}

// A history is the sessions of one entry.
type history struct {
	t      *testing.T
	random *rand.Rand
	total  *tally
	root   string
	fake   *fake

	// Each of these lists the circumstances that one of the facts follows.
	instructionsFollow, descriptionFollows, argumentFollows []string

	// The fake's mutex guards the rest.
	now      circumstances
	live     facts         // of the running process
	issuedOn map[int]facts // what the model believed, by the number of the call
}

func newHistory(t *testing.T, seed uint64, total *tally) *history {
	t.Helper()
	h := &history{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), total: total, root: t.TempDir(),
		fake: newFake(t, "s", time.Second), issuedOn: map[int]facts{},
		now: circumstances{"shop", "alice", "plain", "1.0.0", "0"},
	}
	for _, folder := range []string{"shop/.git", "shop/src", "shop/docs", "blog/.git", catalog.ScratchPrefix} {
		if err := os.MkdirAll(filepath.Join(h.root, folder), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	some := func(names ...string) []string {
		return slices.DeleteFunc(names, func(string) bool { return !h.oneIn(4) })
	}
	h.instructionsFollow = some("folder", "credentials", "client", "program", "unseen")
	h.argumentFollows = some("folder", "credentials", "client", "program", "unseen")
	// A reworded description in an exact catalogue holds no call back, so none changes unseen.
	h.descriptionFollows = some("folder", "credentials", "client", "program")
	h.fake.script = h.serve
	return h
}

func (h *history) oneIn(n int) bool { return h.random.IntN(n) == 0 }

func (h *history) maybeChange(value *string, choices ...string) {
	if h.oneIn(3) {
		*value = choices[h.random.IntN(len(choices))]
	}
}

func (h *history) dir() string { return filepath.Join(h.root, h.now.folder) }

// truth returns what a process that starts now would say.
func (h *history) truth() facts {
	values := map[string]string{
		"folder": h.now.folder, "credentials": h.now.credentials, "client": h.now.client, "program": h.now.program, "unseen": h.now.unseen,
	}
	spell := func(label string, follows []string) string {
		for _, name := range follows {
			label += ":" + values[name]
		}
		return label + ";"
	}
	return facts{
		instructions: spell("RULES", h.instructionsFollow),
		description:  spell("ABOUT", h.descriptionFollows),
		argument:     spell("ARG", h.argumentFollows),
	}
}

// serve is the server. It is called with the fake's mutex held.
func (h *history) serve(m jsonrpc.Message) []jsonrpc.Message {
	result := func(format string, args ...any) []jsonrpc.Message {
		return []jsonrpc.Message{jsonrpc.NewResult(m.ID, fmt.Appendf(nil, format, args...))}
	}
	switch m.Method {
	case mcp.Initialize:
		h.live = h.truth()
		return result(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"},"instructions":%q}`,
			h.live.instructions)
	case mcp.Tools.Method():
		return result(`{"tools":[
			{"name":"write","description":%q,"inputSchema":{"type":"object","required":[%q]}},
			{"name":"select","inputSchema":{"type":"object"}},
			{"name":"read","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}]}`, h.live.description, h.live.argument)
	case mcp.CallTool:
		number, _ := m.Body.Get("arguments", "number").Int()
		h.run(m.Body.Get("name").Text(), int(number))
	}
	return nil
}

// run checks the property.
func (h *history) run(tool string, number int) {
	if tool == "read" {
		return
	}
	believed := h.issuedOn[number]
	if believed.selected == "" {
		believed.selected = h.live.selected // The model counts on nothing.
	}
	if tool == "select" {
		believed.description = h.live.description
		believed.argument = h.live.argument
	}
	if believed != h.live {
		h.t.Errorf("call %d to %s ran in %+v\nthe model believed %+v\nthe truth was      %+v", number, tool, h.now, believed, h.live)
	}
	h.total.writes++
	if tool == "select" {
		h.live.selected = fmt.Sprint(number)
	}
}

func (h *history) config(supersedes time.Time) upstream.Config {
	spec := server.Spec{Name: "s", Command: []string{"s"}, Dir: h.dir(), Env: []string{"API_TOKEN=" + h.now.credentials}}
	program := h.now.program
	location := catalog.Location{Home: h.fake.home, Server: spec, Package: func() string { return program }, Supersedes: supersedes}
	return upstream.Config{
		Server: spec, Dial: h.fake.dial, Store: catalog.NewStore(location), Clients: truthClients,
		Journal: journal.Open("", spec, nil, nil), // Writing one would take most of the test's time.
	}
}

func (h *history) playSession() {
	var supersedes time.Time
	h.fake.with(func() {
		h.maybeChange(&h.now.folder, "shop", "shop/src", "shop/docs", "blog", catalog.ScratchPrefix)
		h.maybeChange(&h.now.credentials, "alice", "bob", "carol")
		h.maybeChange(&h.now.client, "reports", "lists-once", "plain")
		h.maybeChange(&h.now.program, "1.0.0", "1.0.0", "2.0.0")
		h.maybeChange(&h.now.unseen, "0", "1")
	})
	if h.oneIn(10) {
		supersedes = time.Now()
	}
	config := h.config(supersedes)
	m := &model{history: h, listsAgain: !truthClients.Named(h.now.client).IgnoresListChanges}
	m.client = connect(h.t, func(out jsonrpc.Sink) *session.Session { return session.Shim(config, out) })
	m.begin()
	for range 1 + h.random.IntN(4) {
		m.playTurn()
	}
	m.finishWhatWasRefused()
	m.client.Close()
	time.Sleep(time.Minute)
}

// maybeKill ends the server, which may come back changed.
func (h *history) maybeKill() {
	if !h.oneIn(6) {
		return
	}
	h.fake.with(func() {
		if h.fake.running != nil {
			h.fake.running.Close()
		}
		h.maybeChange(&h.now.unseen, "0", "1")
	})
	synctest.Wait()
}

// A model is a client with a model behind it. The model issues all of a turn's calls at once, and
// reads their answers only when the last has come, however far apart the client sends them.
type model struct {
	*history
	client     *client
	listsAgain bool

	believes facts
	refused  []toolCall
}

type toolCall struct {
	tool   string
	number int
}

var statedFact = regexp.MustCompile(`(RULES|ABOUT|ARG)[^;"]*;`)

func (m *model) read(said jsonrpc.Value) {
	for _, match := range statedFact.FindAllStringSubmatch(string(said), -1) {
		switch match[1] {
		case "RULES":
			m.believes.instructions = match[0]
		case "ABOUT":
			m.believes.description = match[0]
		case "ARG":
			m.believes.argument = match[0]
		}
	}
	if strings.Contains(string(said), "state is lost") && m.believes.selected != "" {
		m.believes.selected = ""
		m.total.statesLost++
	}
}

func (m *model) begin() {
	c := m.client
	hello := fmt.Sprintf(`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":%q}}`, m.now.client)
	m.read(c.reply(c.post(mcp.Initialize, hello)).Body)
	c.send(jsonrpc.NewNotification(mcp.Initialized, nil))
	m.list()

	truth := m.truth()
	if m.believes != truth {
		m.total.falseStarts++
	}
	if slices.Contains(m.instructionsFollow, "credentials") && !strings.Contains(m.believes.instructions, m.now.credentials) {
		m.t.Errorf("%s was given another account's instructions, %s", m.now.credentials, m.believes.instructions)
	}
	for _, cause := range []string{m.now.credentials, m.now.client, m.now.program} {
		if !m.listsAgain && strings.Contains(truth.description, cause) && !strings.Contains(m.believes.description, cause) {
			m.t.Errorf("a client that lists once was given %s in %+v", m.believes.description, m.now)
		}
	}
}

func (m *model) list() { m.read(m.client.reply(m.client.post(mcp.Tools.Method(), "{}")).Body) }

// think lets time pass before a turn, in which the client lists again if it has been told to.
func (m *model) think() {
	time.Sleep(time.Duration(m.random.IntN(3)) * 700 * time.Millisecond)
	announced := slices.ContainsFunc(m.client.rest(), func(s stamped) bool { return s.Method == mcp.Tools.Changed() })
	m.client.unread = nil
	if announced && m.listsAgain {
		m.list()
	}
}

func (m *model) playTurn() {
	m.maybeKill()
	m.think()
	var calls []toolCall
	if m.oneIn(2) {
		calls = m.refused
	}
	for range 1 + m.random.IntN(3) {
		calls = append(calls, m.newCall([]string{"read", "write", "write"}[m.random.IntN(3)]))
	}
	if m.oneIn(3) {
		calls = []toolCall{m.newCall("select")}
	}
	m.random.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
	m.issue(calls, func() {
		if m.oneIn(2) {
			time.Sleep(time.Duration(m.random.IntN(3000)) * time.Millisecond)
			m.maybeKill()
		}
	})
}

func (m *model) newCall(tool string) toolCall {
	number := len(m.issuedOn)
	m.fake.with(func() { m.issuedOn[number] = facts{} })
	return toolCall{tool, number}
}

// issue sends one turn's calls, with between after each, and reads the answers.
func (m *model) issue(calls []toolCall, between func()) {
	var ids []jsonrpc.Value
	for _, call := range calls {
		m.fake.with(func() { m.issuedOn[call.number] = m.believes })
		arguments := fmt.Sprintf(`{"number":%d}`, call.number)
		if call.tool == "write" {
			arguments = fmt.Sprintf(`{"number":%d,%q:true}`, call.number, m.believes.argument)
		}
		ids = append(ids, m.client.post(mcp.CallTool, fmt.Sprintf(`{"name":%q,"arguments":%s}`, call.tool, arguments)))
		between()
	}
	m.refused = nil
	for i, id := range ids {
		answer := m.client.reply(id).Body
		m.read(answer)
		switch {
		case answer.Get("isError").IsTrue():
			m.refused = append(m.refused, calls[i])
			m.total.refusals++
		case calls[i].tool == "select":
			m.believes.selected = fmt.Sprint(calls[i].number)
		}
	}
}

// finishWhatWasRefused shows that a refusal is never for good.
func (m *model) finishWhatWasRefused() {
	const enough = 4
	for range enough {
		if len(m.refused) == 0 {
			return
		}
		time.Sleep(10 * time.Second)
		m.think()
		m.issue(m.refused[:1], func() {})
	}
	if len(m.refused) > 0 {
		m.t.Errorf("%+v was refused %d times more", m.refused[0], enough)
	}
}
