package doctor

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/preheat-mcp/preheat/internal/config"
	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/testkit"
	"github.com/preheat-mcp/preheat/internal/transport"
)

// A fake answers after its boot. If that is long, it also ignores the end of its input and SIGTERM.
type fake struct {
	transport.Link
	began, up time.Time
	quirk     string // "busy", or the method whose reply waits for the end of its input
	requests  chan jsonrpc.Message
	eof       context.Context
	endInput  func()
	closed    chan struct{}
}

func (f fake) Send(m jsonrpc.Message) {
	if m.Kind == jsonrpc.Request {
		f.requests <- m.Clone()
	}
}

func (f fake) Receive(r transport.Receiver) error {
	for {
		select {
		case m := <-f.requests:
			if m.Method == f.quirk {
				<-f.eof.Done()
			}
			select {
			case <-time.After(time.Until(f.up)):
				r.Send(jsonrpc.NewResult(m.ID, jsonrpc.Value(`{"protocolVersion":"2025-11-25","capabilities":{},"serverInfo":{"name":"f","version":"1"},"tools":[]}`)))
			case <-f.closed:
			}
		case <-f.closed:
			return io.EOF
		}
	}
}

func (f fake) Close() {
	f.endInput()
	if owes := f.quirk != "" || time.Now().Before(f.up); owes {
		time.Sleep(min(time.Until(f.up), 4*time.Second))
		time.Sleep(time.Millisecond) // it answers before it exits
	}
	close(f.closed)
}

func (f fake) CloseInput() { f.endInput() }
func (fake) Flush()        {}

func (f fake) Vitals() (v transport.Vitals) {
	if f.quirk == "busy" {
		v.CPU = time.Since(f.began)
	}
	return v
}

func TestAnExaminationTakesTheSlowestServersTimeAtMostTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		servers []string // command=boot, or command=boot,quirk
		took    time.Duration
		want    string
	}{
		"side by side":       {[]string{"a=300ms", "b=900ms", "c=600ms"}, 900 * time.Millisecond, ""},
		"sixteen at once":    {numbered(17, "=900ms"), 1800 * time.Millisecond, ""},
		"one lane":           {[]string{"a=300ms", "a=600ms"}, 900 * time.Millisecond, ""},
		"stuck":              {[]string{"a=1h", "b=16s"}, 0, "a=1h stuck error, b=16s slow warning, "},
		"late, not buffered": {[]string{"a=19s"}, 19001 * time.Millisecond, "a=19s stuck error, "},
		"late by a moment":   {[]string{"a=17010ms"}, 0, "a=17010ms slow error, "},
		"busy":               {[]string{"a=1h,busy"}, 0, "a=1h,busy slow error, "},
		"buffered":           {[]string{"a=2s,initialize"}, 0, "a=2s,initialize buffered-stdout error, "},
		"buffered list":      {[]string{"a=1s,tools/list"}, 0, "a=1s,tools/list buffered-stdout error, "},
		"stuck in a lane":    {[]string{"a=1h", "a=300ms"}, 0, "a=1h stuck error, "},
		"rushed in a lane":   {[]string{"a=10s", "a=10s"}, 0, "a=10s slow warning, a=10s not-checked warning, "},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var targets []*target
				for i, s := range c.servers {
					command, boot, _ := strings.Cut(s, "=")
					spec := server.Spec{Command: []string{command}, Env: []string{"BOOT=" + boot}, Dir: fmt.Sprint(i)}
					targets = append(targets, &target{name: s, client: new(config.Client), spec: spec, startable: true})
				}
				began := time.Now()
				report := examine(t.Context(), targets, Options{Limit: 20 * time.Second, Progress: func(string) {}, Direct: dialFake})
				if took := time.Since(began); took >= 20*time.Second || c.took != 0 && took != c.took {
					t.Errorf("took %v, want %v", took, c.took)
				}
				var got string
				for _, f := range report.Findings {
					got += fmt.Sprintf("%s %s %s, ", f.Server, f.Code, f.Severity)
				}
				testkit.Equal(t, "findings", got, c.want)
				time.Sleep(time.Minute) // for a server that outlasted the limit to end
			})
		})
	}
}

func numbered(count int, suffix string) []string {
	var servers []string
	for i := range count {
		servers = append(servers, fmt.Sprint(i, suffix))
	}
	return servers
}

func dialFake(s server.Spec, _ transport.Output) transport.Dialer {
	return func(context.Context, handshake.Request) (transport.Link, error) {
		delay, quirk, _ := strings.Cut(strings.TrimPrefix(s.Env[len(s.Env)-1], "BOOT="), ",")
		boot, err := time.ParseDuration(delay)
		f := fake{began: time.Now(), up: time.Now().Add(boot), quirk: quirk, requests: make(chan jsonrpc.Message, 2), closed: make(chan struct{})}
		f.eof, f.endInput = context.WithCancel(context.Background())
		return f, err
	}
}

func TestInputFlaws(t *testing.T) {
	for properties, want := range map[string]string{
		`{"a":{"anyOf":[{"type":["string","null"]},true]},"type":{"enum":[1]},"required":{"default":{"type":5}}}`:    "",
		`{"a":{"anyOf":[{}]},"b/c~":false,"d":{"$ref":"#/properties/a/anyOf/0"},"e":{"$ref":"#/properties/b~1c~0"}}`: `warning: the name "b/c~"`,
		`{"a":{"type":"int"}}`:                                   `error: inputSchema.properties.a.type is "int"`,
		`{"a":{"required":["b",5]}}`:                             "error: inputSchema.properties.a.required holds 5",
		`{"a":"string"}`:                                         "error: inputSchema.properties.a is not a schema",
		`{"a":{"type":"string","required":true}}`:                "error: inputSchema.properties.a.required is not an array",
		`{"a":{"oneOf":[{},{"type":"array"}]}}`:                  "warning: inputSchema.properties.a.oneOf[1].type is array with no items",
		`{"a":{"type":"array","items":{"$ref":"#/$defs/gone"}}}`: "warning: inputSchema.properties.a.items.$ref",
		`[]`: "error: inputSchema.properties is not an object",
	} {
		flaws := inputFlaws(jsonrpc.Value(`{"type":"object","properties":` + properties + `}`))
		if want == "" && flaws == nil {
			continue
		}
		if len(flaws) != 1 || want == "" || !strings.HasPrefix(string(flaws[0].severity)+": "+flaws[0].what, want) {
			t.Errorf("%s has flaws %v, want only %q", properties, flaws, want)
		}
	}
}

func FuzzInputFlaws(f *testing.F) {
	f.Add(`{"type":"object","properties":{"a":{"$ref":"#/properties/a/items/0","items":[{}]}}}`)
	f.Fuzz(func(t *testing.T, schema string) {
		root := jsonrpc.Value(strings.TrimSpace(schema))
		if jsonrpc.Valid(root) && inputFlaws(root) == nil && !root.Get("type").Is("object") {
			t.Errorf("%s passed as an object's schema", schema)
		}
	})
}
