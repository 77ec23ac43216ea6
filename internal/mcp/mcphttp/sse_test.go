package mcphttp

import (
	"bytes"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func readAll(r io.Reader, limit int) (events []Event, cursor Cursor) {
	reader := NewReader(r, limit)
	for {
		event, err := reader.Next()
		if err != nil {
			return events, reader.Cursor
		}
		events = append(events, event)
	}
}

func message(data string) Event { return Event{Type: "message", Data: []byte(data)} }

var streams = []struct {
	name, stream string
	want         []Event
	cursor       Cursor
}{
	{"line ends", "data: a\n\ndata: b\r\n\r\ndata: c\r\r", []Event{message("a"), message("b"), message("c")}, Cursor{}},
	{"lines of data", "data: a\ndata\ndata:  b\n\n", []Event{message("a\n\n b")}, Cursor{}},
	{"byte order mark", "\ufeffdata:a\n\n", []Event{message("a")}, Cursor{}},
	{"comments and strange fields", ": hi\n\nfoo: 1\ndata: a\n: there\n\n", []Event{message("a")}, Cursor{}},
	{"a type lasts one event", "event: endpoint\ndata: /x\n\nevent: ping\n\ndata: a\n\n", []Event{{Type: "endpoint", Data: []byte("/x")}, message("a")}, Cursor{}},
	{"priming event", "id: 7\nretry: 250\ndata:\n\n", nil, Cursor{"7", 250 * time.Millisecond}},
	{"an id lasts", "id: 1\ndata: a\n\ndata: b\n\n", []Event{message("a"), message("b")}, Cursor{LastID: "1"}},
	{"bad id and retry", "id: a\x00\nretry: -1\nretry: 1s\n\n", nil, Cursor{}},
	{"a cut event is not acknowledged", "id: 1\n\nid: 2\ndata: a\n", nil, Cursor{LastID: "1"}},
}

func TestStreams(t *testing.T) {
	for _, c := range streams {
		t.Run(c.name, func(t *testing.T) {
			if got, cursor := readAll(strings.NewReader(c.stream), 100); !reflect.DeepEqual(got, c.want) || cursor != c.cursor {
				t.Errorf("got %+v at %+v, want %+v at %+v", got, cursor, c.want, c.cursor)
			}
		})
	}
}

func TestOversizedEventCostsOnlyItself(t *testing.T) {
	const limit = 10_000
	for name, middle := range map[string]string{"one line": strings.Repeat("x", 5*limit), "many lines": strings.Repeat("x\ndata: ", 5*limit)} {
		got, _ := readAll(strings.NewReader("data: head"+middle+"tail\n\ndata: "+strings.Repeat("y", limit)+"\n\n"), limit)
		if len(got) != 2 || !got[0].TooLarge || !bytes.HasPrefix(got[0].Data, []byte("head")) || !bytes.HasSuffix(got[0].Data, []byte("tail")) {
			t.Fatalf("%s: got %d events, or the first lacks its mark or its ends", name, len(got))
		}
		if got[1].TooLarge || len(got[1].Data) != limit {
			t.Errorf("%s: an event at the limit has %d bytes, TooLarge %v", name, len(got[1].Data), got[1].TooLarge)
		}
	}
}

func FuzzReader(f *testing.F) {
	for _, c := range streams {
		f.Add(c.stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		limit := len(stream) + 1
		want, cursor := readAll(strings.NewReader(stream), limit)
		plain := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(stream)
		for how, r := range map[string]io.Reader{
			"byte by byte": iotest.OneByteReader(strings.NewReader(stream)),
			"with LF only": strings.NewReader(plain),
		} {
			if got, at := readAll(r, limit); !reflect.DeepEqual(got, want) || at != cursor {
				t.Errorf("%s: got %+v at %+v, want %+v at %+v", how, got, at, want, cursor)
			}
		}
		clipped, _ := readAll(strings.NewReader(stream), 16)
		for _, event := range clipped {
			if len(event.Data) > 16 {
				t.Errorf("%d bytes passed a limit of 16", len(event.Data))
			}
		}
	})
}
