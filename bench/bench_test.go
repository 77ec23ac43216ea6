package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/testkit"
)

func TestVerdictsFollowFromTheFigures(t *testing.T) {
	for _, test := range []struct {
		row  row
		want string
	}{
		{row{Unit: millis, Direct: 0.8123, Floor: 1, Preheat: 1.3}.nearTheRelay(), "0.812 ms | 1 ms | 1.30 ms | 1.30 ms (1.3 × floor) |"},
		{row{Unit: millis, Floor: 1, Preheat: 1.31}.nearTheRelay(), "|  | 1 ms | 1.31 ms | **missed:** 1.30 ms (1.3 × floor) |"},
		{row{Preheat: 1234567.8}.atLeast(1000, ""), "| 1,234,568 | 1,000 |"},
		{row{Preheat: 999}.atLeast(1000, ""), "| 999 | **missed:** 1,000 |"},
		{row{}.atMost(0, ""), "|  |  | 0 | 0 |"},
	} {
		var line strings.Builder
		test.row.print(&line)
		if !strings.HasSuffix(line.String(), test.want+"\n") {
			t.Errorf("got  %swant %s", &line, test.want)
		}
	}
}

func TestTrialsTakeTurns(t *testing.T) {
	var order string
	counting := func(name string) trial {
		var n float64
		return func() float64 {
			order += name
			n++
			return n * n
		}
	}
	medians := (&lab{workbench: &workbench{ctx: t.Context(), effort: 1}}).interleave(3, counting("a"), counting("b"), every(2, counting("c")))
	if order != "abcbacab" || !slices.Equal(medians, []float64{4, 4, 2.5}) {
		t.Errorf("ran %s with medians %v", order, medians)
	}
}

func TestAFailedCallIsNoSample(t *testing.T) {
	for _, reply := range []string{`{"jsonrpc":"2.0","id":1,"error":{}}`, `{"jsonrpc":"2.0","id":1,"result":{"isError":true}}`, `{"jsonrpc":`} {
		if catch(func() { result([]byte(reply)) }) == nil {
			t.Errorf("%s passed for a success", reply)
		}
	}
}

func TestAFailedSuiteCleansUp(t *testing.T) {
	broken := errors.New("broken")
	cleaned := false
	err := (&workbench{scratch: t.TempDir()}).inLab(suite{"s", func(l *lab) {
		l.cleanup(func() { cleaned = true })
		check(broken)
	}}, nil)
	if !errors.Is(err, broken) || !cleaned {
		t.Errorf("err = %v, cleaned = %v", err, cleaned)
	}
}

func TestOneRoundOnTheRealBinary(t *testing.T) {
	var stdout bytes.Buffer
	if err := run(t.Context(), options{only: "small-call,large-call,pipelined", json: true, binary: testkit.Binary(t)}, &stdout); err != nil {
		t.Fatal(err)
	}
	var all results
	if err := json.Unmarshal(stdout.Bytes(), &all); err != nil || len(all.Rows) < 3 {
		t.Fatalf("%v: %s", err, &stdout)
	}
	for _, r := range all.Rows {
		if r.Preheat <= 0 || r.Floor <= 0 {
			t.Errorf("not measured: %+v", r)
		}
	}
}
