package lifecycle

import (
	"slices"
	"testing"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

var (
	states = []server.State{
		server.Idle, server.Starting, server.Ready, server.Stuck, server.Restarting, server.Failed, server.NeedsLogin, server.Stopped,
	}
	events = []Event{Start, BecomeReady, GoQuiet, Resume, Rest, Retry, GiveUp, NeedLogin, Close}
)

func TestOnlyStoppedIsADeadEnd(t *testing.T) {
	for _, state := range states {
		reachable := []server.State{state}
		for i := 0; i < len(reachable); i++ {
			for _, event := range events {
				if next, _ := Next(reachable[i], event); !slices.Contains(reachable, next) {
					reachable = append(reachable, next)
				}
			}
		}
		want := len(states)
		if state == server.Stopped {
			want = 1
		}
		if len(reachable) != want {
			t.Errorf("from %s only %v can be reached", state, reachable)
		}
	}
}

func TestNoServerIsReadyWithoutAStart(t *testing.T) {
	for _, state := range []server.State{server.Idle, server.Failed, server.NeedsLogin, server.Stopped} {
		if next, err := Next(state, BecomeReady); err == nil || next != state {
			t.Errorf("a server that is %s became %s", state, next)
		}
	}
}

func TestPolicy(t *testing.T) {
	for name, test := range map[string]struct {
		ends []End
		want []Event
	}{
		"a clean exit waits for a call":  {[]End{Left, Left}, []Event{Rest, Rest}},
		"three crashes are restarted":    {[]End{Crashed, Crashed, Crashed, Crashed, Crashed}, []Event{Retry, Retry, Retry, GiveUp, GiveUp}},
		"a failed start gets one more":   {[]End{FailedToStart, FailedToStart, FailedToStart}, []Event{Retry, GiveUp, GiveUp}},
		"a missing command gets no more": {[]End{CannotStart}, []Event{GiveUp}},
		"a login waits for a call":       {[]End{WantsLogin}, []Event{NeedLogin}},
	} {
		var (
			policy Policy
			got    []Event
		)
		for _, end := range test.ends {
			event, _ := policy.Ended(end, time.Now())
			got = append(got, event)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestOnlyASuccessfulCallForgivesCrashes(t *testing.T) {
	var policy Policy
	for range 10 {
		policy.Served()
		for range maxCrashes {
			policy.Ready()
			if event, _ := policy.Ended(Crashed, time.Now()); event != Retry {
				t.Fatalf("a crash soon after a successful call led to %q", event)
			}
		}
	}
	policy.Ready()
	if event, _ := policy.Ended(Crashed, time.Now()); event != GiveUp {
		t.Errorf("a fourth crash led to %q", event)
	}
}

func TestThePauseGrows(t *testing.T) {
	var policy Policy
	now := time.Now()
	policy.Ended(FailedToStart, now)
	var last time.Duration
	for range 5 {
		policy.Ended(FailedToStart, now)
		pause := policy.PauseLeft(now)
		if pause <= last {
			t.Fatalf("a pause of %v follows one of %v", pause, last)
		}
		last = pause
	}
	if left := policy.PauseLeft(now.Add(time.Minute)); left != 0 {
		t.Errorf("a minute later %v is left", left)
	}
}
