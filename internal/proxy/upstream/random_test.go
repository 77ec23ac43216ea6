package upstream

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/proxy/auto"
	"github.com/preheat-mcp/preheat/internal/proxy/catalog"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/transport"
)

var seeds = flag.Uint64("seeds", 60, "how many seeds TestRandomEvents tries")

// TestRandomEvents has a client and a server do things in any order. Whatever they do, each request
// that is not cancelled is answered once, no call is sent twice or across a loss of state, and every
// change of state is legal. Sessions follow each other, so that the later ones have a catalogue.
func TestRandomEvents(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 0))
				home := state.Dir(t.TempDir())
				setup := randomSetup(random)
				for range 3 {
					newScenario(t, random, home, setup).play()
					if random.IntN(2) == 0 {
						setup.serverEras = randomEras(random)
					}
				}
			})
		})
	}
}

// A setup is what the sessions of one seed have in common.
type setup struct {
	options    server.Options
	role       Role
	client     string
	clientEra  mcp.Era // 0 for a client that skips the handshake
	roots      bool
	serverEras []mcp.Era
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomEras(random *rand.Rand) []mcp.Era {
	return oneOf(random, []mcp.Era{mcp.Legacy}, []mcp.Era{mcp.Modern}, []mcp.Era{mcp.Legacy, mcp.Modern})
}

func randomSetup(random *rand.Rand) setup {
	return setup{
		options: oneOf(random, server.Options{}, server.Options{}, server.Options{CallTimeout: 2 * time.Second},
			server.Options{Start: server.Lazy, Idle: 3 * time.Second}, server.Options{Modern: true},
			server.Options{Required: true}, server.Options{Start: server.Shared}, server.Options{Start: server.Auto}),
		role:       oneOf(random, Role{}, Role{BootDelay: 20 * time.Millisecond}, Role{Member: true}, Role{Member: true, Optional: true}),
		client:     oneOf(random, "any", reporter.Name, keeper.Name),
		clientEra:  oneOf(random, mcp.Legacy, mcp.Legacy, mcp.Modern, mcp.Modern, 0),
		roots:      oneOf(random, false, true),
		serverEras: randomEras(random),
	}
}

// A scenario is one session. The test's goroutine plays both the client and the server.
type scenario struct {
	setup
	t        *testing.T
	random   *rand.Rand
	upstream *Upstream
	fake     *fakeClient
	warnings bytes.Buffer
	trace    []string

	era      mcp.Era // of the client's latest handshake
	requests []*posted
	tools    string

	puppets []*puppet // the test reads these only while the upstream is at rest
}

// A posted is one of the client's requests. Its id is its index.
type posted struct {
	method    string
	process   int // how many had been started when it was posted
	cancelled bool
	answers   int
	sent      int
}

var puppetCapabilities = jsonrpc.Value(`{"tools":{"listChanged":true},"resources":{"subscribe":true}}`)

// A puppet is a process that does nothing by itself.
type puppet struct {
	*fakeProcess // for its end, and the methods that do nothing

	receiver   transport.Receiver
	unread     []jsonrpc.Message
	open       []jsonrpc.Message // the requests that it has read and not answered
	hasSession bool              // it has accepted initialize
	holdsState bool              // and has answered a legacy call since
}

func (p *puppet) Send(m jsonrpc.Message) { p.unread = append(p.unread, m.Clone()) }

func (p *puppet) Receive(r transport.Receiver) error {
	p.receiver = r
	<-p.ended.Done()
	return context.Cause(p.ended)
}

func newScenario(t *testing.T, random *rand.Rand, home state.Dir, setup setup) *scenario {
	s := &scenario{setup: setup, t: t, random: random, fake: &fakeClient{}, era: setup.clientEra, tools: toolList("drop", "look")}
	spec := server.Spec{Name: "db", Command: []string{"db"}, Options: setup.options}
	record := journal.Open(home, spec, nil, &s.warnings)
	s.upstream = New(Config{
		Server: spec, Dial: s.dial, Journal: record, Auto: auto.New(spec, home, record), Clients: mcp.Clients{reporter, keeper},
		Store: catalog.NewStore(catalog.Location{Home: home, Server: spec}),
	}, setup.role, s.fake)
	return s
}

func (s *scenario) dial(context.Context, handshake.Request) (transport.Link, error) {
	p := &puppet{fakeProcess: &fakeProcess{}}
	p.ended, p.end = context.WithCancelCause(context.Background())
	s.puppets = append(s.puppets, p)
	return p, nil
}

// running returns the latest process, or nil if that has ended.
func (s *scenario) running() *puppet {
	if len(s.puppets) == 0 || s.puppets[len(s.puppets)-1].ended.Err() != nil {
		return nil
	}
	return s.puppets[len(s.puppets)-1]
}

func (s *scenario) note(format string, args ...any) {
	s.trace = append(s.trace, fmt.Sprintf("%s %-10s ", time.Now().Format("04:05.00"), s.upstream.Status().State)+fmt.Sprintf(format, args...))
}

// sleep lets timers fire. The note takes the upstream's lock, which orders the test's work before theirs.
func (s *scenario) sleep(d time.Duration) {
	s.note("%v pass", d)
	time.Sleep(d)
}

func (s *scenario) play() {
	s.shakeHands()
	for range oneOf(s.random, 0, 5, 30, 80) {
		s.observe()
		if s.ended() {
			break
		}
		s.step()
	}
	if s.random.IntN(4) > 0 {
		s.finish(oneOf(s.random, s.serverAnswers, s.serverAnswers, s.serverStaysBroken()))
		s.checkAnswers()
	}
	s.note("close")
	s.upstream.Close()
	s.observe()
	if strings.Contains(s.warnings.String(), "a fault in preheat") {
		s.t.Error(s.warnings.String())
	}
	if s.t.Failed() {
		s.t.Fatalf("with %+v:\n%s", s.setup, strings.Join(s.trace, "\n"))
	}
}

// ended reports whether a failed start has ended the session, which answers nothing after that.
func (s *scenario) ended() bool { return len(s.upstream.Fatal()) > 0 }

func (s *scenario) step() {
	p := s.running()
	switch roll := s.random.IntN(100); {
	case roll < 30:
		s.clientActs()
	case roll < 42:
		s.sleep(oneOf(s.random, 30*time.Millisecond, 300*time.Millisecond, time.Second, 4*time.Second))
	case roll < 44:
		s.note("restart")
		expired, cancel := context.WithCancel(context.Background())
		cancel()
		_ = s.upstream.Restart(expired, journal.RestartAsked) // it reports only that it did not wait
	case p == nil:
	case roll < 82:
		s.serverAnswers(p)
	default:
		s.serverActs(p)
	}
}

// serverStaysBroken returns a server that ends in one way at each request or, perhaps, at each but the handshake.
func (s *scenario) serverStaysBroken() func(*puppet) {
	err := s.randomEnd()
	shakesHands := oneOf(s.random, false, true)
	return func(p *puppet) {
		if shakesHands && mcp.Lookup(p.open[0].Method).Kind == mcp.KindHandshake {
			s.serverAnswers(p)
		} else {
			s.end(p, err)
		}
	}
}

// finish has the server act on all that it is asked, for longer than a request may be held.
func (s *scenario) finish(act func(*puppet)) {
	s.observe()
	s.note("the client falls silent")
	limit := len(s.puppets) + 50
	for pause := 10 * time.Millisecond; pause < time.Minute; pause *= 2 {
		s.observe()
		for p := s.running(); p != nil && len(p.open) > 0; p = s.running() {
			if len(s.puppets) > limit {
				s.t.Error("the server is started again without end")
				return
			}
			act(p)
			s.observe()
		}
		s.sleep(pause)
	}
	s.observe()
}

func (s *scenario) checkAnswers() {
	for id, r := range s.requests {
		if r.answers == 0 && !r.cancelled && r.method != mcp.Listen && !s.ended() {
			s.t.Errorf("request %d (%s) was never answered", id, r.method)
		}
	}
}

// observe waits until the upstream is at rest, and reads what it has sent to either side.
func (s *scenario) observe() {
	synctest.Wait()
	for i, p := range s.puppets {
		for _, m := range p.unread {
			s.serverReads(i, m)
		}
		p.unread = nil
	}
	got := s.fake.got
	s.fake.got = nil
	for _, m := range got {
		s.clientReads(m)
	}
	if len(got) > 0 {
		s.observe()
	}
}

func (s *scenario) serverReads(process int, m jsonrpc.Message) {
	s.note("process %d gets %s %s", process, m.ID, m.Method)
	if m.Kind == jsonrpc.Request {
		s.puppets[process].open = append(s.puppets[process].open, m)
	}
	if m.Method != mcp.CallTool {
		return
	}
	r := s.callOf(m)
	r.sent++
	if r.sent > 1 || r.answers > 0 {
		s.t.Errorf("call %s was sent twice, or after its answer", m.Body)
	}
	since := s.puppets[min(max(r.process-1, 0), process):process]
	if slices.ContainsFunc(since, func(p *puppet) bool { return p.holdsState }) {
		s.t.Errorf("call %s was sent although the state that it was issued against is lost", m.Body)
	}
}

// callOf returns the client's request that a call to the server stems from.
func (s *scenario) callOf(m jsonrpc.Message) *posted {
	id, _ := m.Body.Get("arguments", "request").Int()
	return s.requests[id]
}

func (s *scenario) clientReads(m jsonrpc.Message) {
	s.note("client gets %s %s %.100s", m.ID, m.Method, m.Body)
	if m.Kind == jsonrpc.Request {
		s.upstream.Answer(jsonrpc.NewResult(m.ID, jsonrpc.Value(`{"roots":[{"uri":"file:///project"}]}`)))
		s.upstream.Flush()
		synctest.Wait()
	}
	if !m.IsReply() {
		return
	}
	id, _ := m.ID.Int()
	r := s.requests[id]
	r.answers++
	switch {
	case r.answers > 1:
		s.t.Errorf("request %d (%s) was answered twice", id, r.method)
	case r.cancelled || s.upstream.Status().State == server.Stopped:
	case r.method == mcp.Initialize && m.Kind == jsonrpc.Result:
		s.send(jsonrpc.NewNotification(mcp.Initialized, nil))
	case r.method == mcp.Discover && m.Kind == jsonrpc.Error && s.client != "any":
		s.era = mcp.Legacy
		s.shakeHands()
	}
}

func (s *scenario) send(m jsonrpc.Message) {
	s.note("client sends %s %s", m.ID, m.Method)
	s.upstream.Send(m)
	s.upstream.Flush()
	synctest.Wait()
}

func (s *scenario) handshake() handshake.Request {
	capabilities := jsonrpc.EmptyObject
	if s.roots {
		capabilities = jsonrpc.Value(`{"roots":{}}`)
	}
	return handshake.NewRequest(mcp.LatestLegacy, capabilities, jsonrpc.Object(jsonrpc.F("name", jsonrpc.String(s.client)))).In(s.era)
}

func (s *scenario) shakeHands() {
	if s.era == 0 {
		s.post(mcp.Tools.Method(), "{}")
		return
	}
	m := s.handshake().Message(nil)
	s.post(m.Method, string(m.Body))
}

func (s *scenario) post(method, params string) {
	id := jsonrpc.Int(int64(len(s.requests)))
	s.requests = append(s.requests, &posted{method: method, process: len(s.puppets)})
	s.send(jsonrpc.NewRequest(id, method, jsonrpc.Value(params).Set(s.handshake().BareParams().Get(mcp.Meta), mcp.Meta)))
}

func (s *scenario) clientActs() {
	switch roll := s.random.IntN(20); {
	case roll < 9:
		tool := oneOf(s.random, "drop", "drop", "look", StatusTool)
		s.post(mcp.CallTool, fmt.Sprintf(`{"name":%q,"arguments":{"request":%d}}`, tool, len(s.requests)))
	case roll < 14:
		s.post(oneOf(s.random, mcp.Tools, mcp.Tools, mcp.Prompts, mcp.Resources).Method(), "{}")
	case roll < 16:
		id := s.random.IntN(len(s.requests))
		s.requests[id].cancelled = true
		s.note("client cancels %d", id)
		s.send(mcp.Cancel(jsonrpc.Int(int64(id)), ""))
	case roll < 17:
		s.era = oneOf(s.random, s.era, mcp.Legacy) // a client may introduce itself again, or give up on its probe
		s.shakeHands()
	case s.era == mcp.Modern:
		s.post(mcp.Listen, `{"notifications":{"toolsListChanged":true,"resourceSubscriptions":["db://tables"]}}`)
	case roll < 18:
		s.send(jsonrpc.NewNotification(mcp.RootsChanged, nil))
	default:
		s.post(oneOf(s.random, mcp.SetLevel, mcp.Subscribe, mcp.ReadResource), `{"level":"info","uri":"db://tables"}`)
	}
}

func (s *scenario) say(p *puppet, m jsonrpc.Message) {
	s.note("server says %s %s %.100s", m.ID, m.Method, m.Body)
	p.receiver.Send(m)
	p.receiver.Flush()
}

// takeOpen returns any request that the process has yet to answer.
func (s *scenario) takeOpen(p *puppet) (m jsonrpc.Message, found bool) {
	if len(p.open) == 0 {
		return m, false
	}
	i := s.random.IntN(len(p.open))
	m = p.open[i]
	p.open = slices.Delete(p.open, i, i+1)
	return m, true
}

func (s *scenario) serverAnswers(p *puppet) {
	m, found := s.takeOpen(p)
	if !found {
		return
	}
	result := mcp.TextResult("done")
	switch method := mcp.Lookup(m.Method); {
	case method.Era != 0 && !slices.Contains(s.serverEras, method.Era):
		s.say(p, mcp.NoSuchMethod(m.ID))
		return
	case m.Method == mcp.Listen:
		s.say(p, mcp.NewListener(m, puppetCapabilities).Acknowledge())
		return
	case method.Kind == mcp.KindHandshake:
		p.hasSession = p.hasSession || m.Method == mcp.Initialize
		result = handshake.Result(handshake.RequestOf(m), puppetCapabilities, mcp.OwnInfo())
	case m.Method == mcp.Tools.Method():
		result = jsonrpc.Value(s.tools)
	case method.Kind == mcp.KindList:
		result = method.List.Result()
	case m.Method == mcp.CallTool && handshake.RequestOf(m).Era != mcp.Modern:
		p.holdsState = p.hasSession
	}
	s.say(p, jsonrpc.NewResult(m.ID, result))
}

func (s *scenario) serverActs(p *puppet) {
	switch roll := s.random.IntN(10); {
	case roll < 4:
		s.end(p, s.randomEnd())
	case roll < 6:
		s.tools = oneOf(s.random, toolList("drop", "look"), toolList("look"))
		s.say(p, jsonrpc.NewNotification("notifications/tools/list_changed", nil))
	case roll < 8 && p.hasSession:
		s.say(p, jsonrpc.NewRequest(jsonrpc.Int(s.random.Int64N(1000)), mcp.ListRoots, nil))
	default:
		s.failRequest(p)
	}
}

func (s *scenario) randomEnd() error {
	return oneOf(s.random, exit(1), exit(1), exit(0), transport.ErrSessionLost, transport.ErrHung, transport.ErrNeedsLogin)
}

func (s *scenario) end(p *puppet, err error) {
	s.note("the link ends: %v", err)
	p.end(err)
}

// returnUnsent ends a remote session that the server has forgotten, with a request that provably did not run.
func (s *scenario) returnUnsent(p *puppet, m jsonrpc.Message) {
	s.note("the link returns %s", m.ID)
	if m.Method == mcp.CallTool {
		s.callOf(m).sent--
	}
	p.receiver.Failed(jsonrpc.Failure{ID: m.ID, Err: transport.ErrSessionLost, Unsent: &m})
	s.end(p, transport.ErrSessionLost)
}

// failRequest answers a request with an error, or has the link report that no answer will come.
func (s *scenario) failRequest(p *puppet) {
	m, found := s.takeOpen(p)
	switch {
	case !found:
	case s.random.IntN(2) == 0:
		s.say(p, jsonrpc.NewError(m.ID, jsonrpc.CodeInternal, "broken", nil))
	case s.random.IntN(4) < 2:
		s.returnUnsent(p, m)
	default:
		s.note("the link loses %s", m.ID)
		p.receiver.Failed(jsonrpc.Failure{ID: m.ID, Err: errors.New("closed the connection")})
	}
}
