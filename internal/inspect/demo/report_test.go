package demo

import (
	"reflect"
	"testing"
	"time"
)

func TestSummaryTakesEachFiguresMedian(t *testing.T) {
	const ms = time.Millisecond
	round := func(prompt, fast, slow, answered int) session {
		at := func(n int) time.Duration { return time.Duration(n) * ms }
		return session{prompt: at(prompt), answered: at(answered), memory: int64(fast), lanes: []lane{
			{server: "fast", tools: 2, listed: at(fast), ready: at(fast)},
			{server: "slow", tools: 1, spawned: ms, listed: at(slow), ready: at(2 * slow)},
		}}
	}
	rounds := []session{round(120, 90, 9000, 1), round(9000, 80, 750, 3), round(110, 9000, 700, 2)}
	got := summarize(rounds, rounds,
		[]session{{called: 2000 * ms, answered: 2040 * ms}, {called: 2000 * ms, answered: 2050 * ms}})
	want := Result{
		PromptMS: 120, ToolsMS: 9000, ReadyMS: 9000, FirstMS: 2, ThoughtMS: 45, MemoryBytes: 90,
		// At 100 ms a server is listed, but there is no prompt to send a turn from.
		Coverage: []Coverage{{100, 0}, {250, 1}, {500, 1}, {750, 2}, {1000, 2}, {1250, 2}},
		Timeline: []Lane{{"fast", 2, 0, 90, 90}, {"slow", 1, 1, 750, 1500}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestOnlyMocksRunTwiceAtOnce(t *testing.T) {
	r := &run{Options: Options{Rounds: 3, Call: &Call{}}}
	first := r.spareHome()
	if alone, together := r.plan(); len(alone) != 27 || len(together) > 0 || r.spareHome() != first {
		t.Errorf("%d sessions run alone and %d overlap, want 27 and none, with one keeper", len(alone), len(together))
	}
}
