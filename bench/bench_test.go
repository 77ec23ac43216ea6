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
		{row{Direct: 1, Floor: 1.1, Preheat: 1.25}.addsAtMost(0.25), "1.00 1.10 1.25 1.25 1.14 1.25 met"},
		{row{Direct: 1, Floor: 1.1, Preheat: 1.26}.addsAtMost(0.25), "1.00 1.10 1.26 1.26 1.15 1.25 MISSED"},
		{row{Direct: 1, Floor: 2, Preheat: 1.9}.addsAtMost(0.25), "1.00 2.00 1.90 1.90 0.950 2.00 met"},
		{row{Direct: 9000, Floor: 1000, Preheat: 900}.keepsUp(), "9000 1000 900 0.100 0.900 900 met"},
		{row{Direct: 9000, Floor: 1000, Preheat: 899}.keepsUp(), "9000 1000 899 0.0999 0.899 900 MISSED"},
		{row{}.atMost(0, ""), "- - 0 - - 0 met"},
	} {
		var line strings.Builder
		test.row.withRatios().print(&line)
		if got := strings.Join(strings.Fields(line.String()), " "); !strings.HasPrefix(got, test.want) {
			t.Errorf("got  %s\nwant %s", got, test.want)
		}
	}
}

func TestTrialsTakeTurns(t *testing.T) {
	var order string
	counting := func(name string) trial {
		var n float64
		return func() float64 {
			order, n = order+name, n+1
			return n * n
		}
	}
	medians := (&lab{ctx: t.Context(), effort: 1}).interleave(3, counting("a"), counting("b"), every(2, counting("c")))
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
	broken, cleaned := errors.New("broken"), false
	err := inLab(t.Context(), programs{}, t.TempDir(), 1, suite{"s", func(l *lab) {
		l.cleanup(func() { cleaned = true })
		check(broken)
	}}, nil)
	if !errors.Is(err, broken) || !cleaned {
		t.Errorf("err = %v, cleaned = %v", err, cleaned)
	}
}

func TestOneRoundOnTheRealBinary(t *testing.T) {
	var stdout bytes.Buffer
	if err := run(t.Context(), options{only: "calls,commands", json: true, binary: testkit.Binary(t)}, &stdout); err != nil {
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
