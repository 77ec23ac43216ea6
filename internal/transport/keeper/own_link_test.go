package keeper

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A fakeProcess notes what it is sent, and says what a test gives it.
type fakeProcess struct {
	transport.Link
	got   []string
	says  chan string
	ended chan error
}

func (p *fakeProcess) Send(m jsonrpc.Message) { p.got = append(p.got, brief(m)) }
func (p *fakeProcess) GiveUp(err error)       { p.ended <- err }
func (p *fakeProcess) Close()                 { close(p.says) }
func (*fakeProcess) PID() int                 { return 0 }
func (*fakeProcess) Vitals() transport.Vitals { return transport.Vitals{} }

func (p *fakeProcess) Receive(r transport.Receiver) error {
	for members := range p.says {
		r.Send(message(members))
	}
	return errStopped
}

// An owner is a session with its link to a fakeProcess.
type owner struct {
	link    *ownLink
	process *fakeProcess
	heard   []string
}

func (o *owner) Send(m jsonrpc.Message) { o.heard = append(o.heard, brief(m)) }
func (*owner) Flush()                   {}
func (*owner) Failed(jsonrpc.Failure)   {}

func message(members string) jsonrpc.Message {
	m, err := jsonrpc.Parse([]byte(`{"jsonrpc":"2.0",` + members + "}"))
	if err != nil {
		panic(err)
	}
	return m
}

func brief(m jsonrpc.Message) string {
	return strings.Join(strings.Fields(string(m.ID)+" "+m.Method+" "+string(m.Body)), " ")
}

// inherit begins a session with a conversation that has crossed the socket.
func inherit(t *testing.T, from *conversation) *owner {
	sent, _ := json.Marshal(from)
	var c conversation
	err := json.Unmarshal(sent, &c)
	if err != nil {
		t.Fatal(err)
	}
	o := &owner{process: &fakeProcess{says: make(chan string), ended: make(chan error, 1)}}
	o.link = newOwnLink(o.process, &c, nil)
	go func() { _ = o.link.Receive(o) }()
	t.Cleanup(o.link.Close)
	return o
}

// play has the session send each step, or the server if it begins with "<".
func (o *owner) play(steps ...string) *owner {
	for _, step := range steps {
		if said, fromServer := strings.CutPrefix(step, "<"); fromServer {
			o.process.says <- said
		} else {
			o.link.Send(message(step))
		}
		synctest.Wait()
	}
	return o
}

func expect(t *testing.T, who string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s got %q, want %q", who, got, want)
	}
}

const (
	sendInitialize  = `"id":1,"method":"initialize","params":{}`
	sendInitialized = `"method":"notifications/initialized"`
)

func TestSessionGoesOnWithAnEarlierOwnersHandshakes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := inherit(t, new(conversation)).play(`"id":1,"method":"server/discover"`, `"id":2,"method":"initialize","params":{}`)
		next := inherit(t, first.link.conversation).play(
			`"id":"d","method":"server/discover"`, `<"id":null,"error":{"code":-32601}`, `<"id":2147483646.0,"result":{"v":1}`,
			`"id":"i","method":"initialize","params":{}`, sendInitialized)
		expect(t, "the session", next.heard, `"d" {"code":-32601}`, `"i" {"v":1}`)
		expect(t, "the server", next.process.got, "notifications/initialized")
	})
}

func TestLateReplyToAnEarlierOwnerIsNotTakenForTheSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first := inherit(t, &conversation{Deadline: time.Now().Add(time.Minute)})
		first.play(sendInitialize, `<"id":2147483647,"result":{}`, sendInitialized, `"id":2,"method":"tools/list"`)
		if unfinished, _ := first.link.bootState(); !unfinished {
			t.Error("a server that has yet to list its tools counts as booted")
		}
		next := inherit(t, first.link.conversation).play(sendInitialize, sendInitialized, `"id":2,"method":"prompts/list"`,
			`<"id":2,"result":{"tools":[]}`, `<"id":2147483646,"result":{"prompts":[]}`)
		expect(t, "the server", next.process.got, "2147483646 prompts/list")
		expect(t, "the session", next.heard, "1 {}", `2 {"prompts":[]}`)
	})
}

func TestTakenSpareMustShowLife(t *testing.T) {
	for name, c := range map[string]struct {
		then []string
		hung bool
	}{
		"silent":             {nil, true},
		"only logging":       {[]string{`<"method":"notifications/message"`}, true},
		"answering the ping": {[]string{`<"id":2147483646,"result":{}`}, false},
		"answering the list": {[]string{`<"id":2,"result":{}`}, false},
		"at work on a call":  {[]string{`"id":3,"method":"tools/call"`}, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				spare := inherit(t, new(conversation)).play(sendInitialize, `<"id":2147483647,"result":{}`)
				taker := inherit(t, spare.link.conversation).play(sendInitialize, sendInitialized, `"id":2,"method":"tools/list"`).play(c.then...)
				time.Sleep(spareSilence + time.Millisecond)
				hung := len(taker.process.ended) > 0 && errors.Is(<-taker.process.ended, transport.ErrHung)
				if hung != c.hung {
					t.Errorf("it was given up: %v", hung)
				}
			})
		})
	}
}

func TestTakenBootThatDoesNothingIsReplaced(t *testing.T) {
	const late = finishLimit - time.Second
	for name, c := range map[string]struct {
		installed bool
		then      []string
		wait      time.Duration
		hung      bool
	}{
		"an installed program":    {true, nil, takenBootSilence, true},
		"one that may install":    {false, nil, late, false},
		"one past its deadline":   {false, nil, finishLimit, true},
		"one that has come ready": {true, []string{`<"id":2147483647,"result":{}`}, finishLimit, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				left := &conversation{Installed: c.installed, Deadline: time.Now().Add(late)}
				taker := inherit(t, left).play(sendInitialize).play(c.then...)
				time.Sleep(c.wait + time.Millisecond)
				if hung := len(taker.process.ended) > 0; hung != c.hung {
					t.Errorf("it was given up: %v", hung)
				}
			})
		})
	}
}
