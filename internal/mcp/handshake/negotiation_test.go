package handshake_test

import (
	"strings"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/mcp/handshake"
)

var (
	legacy = handshake.NewRequest(mcp.LatestLegacy, jsonrpc.EmptyObject, nil)
	modern = handshake.NewRequest(mcp.LatestModern, jsonrpc.EmptyObject, nil)

	steps = map[string]handshake.Step{
		"probe": handshake.Probe, "initialize": handshake.Initialize,
		"modern-fallback": handshake.ModernFallback, "legacy-fallback": handshake.LegacyFallback,
	}
	replies = map[string]jsonrpc.Message{
		"legacy":        jsonrpc.NewResult(nil, jsonrpc.Value(`{"protocolVersion":"2025-11-25"}`)),
		"modern":        jsonrpc.NewResult(nil, jsonrpc.Value(`{"supportedVersions":["2026-07-28"]}`)),
		"only-legacy":   jsonrpc.NewResult(nil, jsonrpc.Value(`{"supportedVersions":["2025-11-25"]}`)),
		"empty":         jsonrpc.NewResult(nil, jsonrpc.EmptyObject),
		"unknown":       mcp.NoSuchMethod(nil),
		"broken":        jsonrpc.NewError(nil, jsonrpc.CodeInternal, "no database", nil),
		"other-version": jsonrpc.NewError(nil, mcp.CodeUnsupportedVersion, "", jsonrpc.Value(`{"supported":["2027-01-01"]}`)),
	}
	kinds = map[handshake.ActionKind]string{
		handshake.StartTimer: "timer", handshake.SaveRefusal: "save", handshake.AnswerProbe: "answer", handshake.Accept: "accept",
		handshake.Finish: "finish", handshake.Restart: "restart", handshake.Stop: "stop", handshake.Reset: "reset", handshake.Fail: "fail",
	}
)

// Each script is a row of "event > actions". An event such as "probe=unknown" is the server's reply to a step.
func TestNegotiation(t *testing.T) {
	for name, test := range map[string]struct {
		negotiation handshake.Negotiation
		script      string
		refused     bool
	}{
		"no handshake":                  {script: "open-none; start > finish"},
		"legacy":                        {script: "open-legacy; start > initialize; initialize=legacy > accept; ready > finish"},
		"legacy, with the client ahead": {script: "open-legacy; ready; start > initialize; initialize=legacy > accept finish"},
		"modern":                        {script: "open-modern; start > probe; probe=modern > accept finish"},
		"the client falls back": {
			script:  "open-modern; start > probe; probe=unknown > save; open-legacy > initialize; initialize=legacy > accept",
			refused: true,
		},
		"a list of legacy versions is a refusal": {script: "open-modern; start > probe; probe=only-legacy > save", refused: true},
		"the probe is ignored": {
			script:  "open-modern; start > probe; open-legacy > initialize; initialize=legacy > save accept",
			refused: true,
		},
		"the probe was only slow": {
			script: "open-modern; start > probe; open-legacy > initialize; probe=modern > answer; initialize=legacy > accept",
		},
		"the probe spoils the process": {
			script: "open-modern; start > probe; probe=unknown > save; open-legacy > initialize; initialize=broken > restart;" +
				"start > initialize; initialize=broken > fail",
			refused: true,
		},
		"the server exits on the probe": {
			script:  "open-modern; start > probe; exit > answer stop; open-legacy; start > initialize; initialize=legacy > save accept",
			refused: true,
		},
		"the server exits on anything": {script: "open-modern; start > probe; exit > answer stop; open-legacy; start > initialize; exit"},
		"a legacy client and a modern server": {
			script: "open-legacy; start > initialize; initialize=unknown > timer modern-fallback; modern-fallback=modern > accept",
		},
		"a server of neither era": {
			script: "open-legacy; start > initialize; initialize=broken > timer modern-fallback; modern-fallback=empty > fail",
		},
		"a server that refuses initialize and ignores the rest": {
			script: "open-legacy; start > initialize; initialize=broken > timer modern-fallback; timeout > fail",
		},
		"a modern client goes on after a refusal": {
			script:  "open-modern; start > probe; probe=unknown > save; ready > legacy-fallback; legacy-fallback=legacy > accept finish",
			refused: true,
		},
		"a client that stays modern, and silence": {
			negotiation: handshake.Negotiation{StaysModern: true},
			script:      "open-modern; start > probe timer; timeout > legacy-fallback; legacy-fallback=legacy > save accept finish",
			refused:     true,
		},
		"a client that stays modern, and a slow modern server": {
			negotiation: handshake.Negotiation{StaysModern: true},
			script:      "open-modern; start > probe timer; timeout > legacy-fallback; probe=modern > accept finish; legacy-fallback=unknown",
		},
		"a client that stays modern, and an exit": {
			negotiation: handshake.Negotiation{StaysModern: true},
			script:      "open-modern; start > probe timer; exit > restart; start > legacy-fallback; legacy-fallback=broken > fail",
		},
		"a shared legacy server is joined": {
			negotiation: handshake.Negotiation{StaysModern: true, Kept: true, Shared: true},
			script:      "open-modern; start > probe timer; probe=unknown > save restart; start > legacy-fallback",
			refused:     true,
		},
		"another modern version":           {script: "open-modern; start > probe; probe=other-version > answer reset"},
		"another modern version, too late": {script: "open-modern; ready; start > probe timer; probe=other-version > fail"},
		"a second handshake needs a new process": {
			script: "open-legacy; start > initialize; initialize=legacy > accept; open-legacy > restart",
		},
		"a remembered refusal holds, and is checked once": {
			script:  "remember; open-legacy; start > probe timer; probe=unknown > save initialize; timeout; start > initialize",
			refused: true,
		},
		"a remembered refusal is dropped": {
			script: "remember; open-legacy; start > probe timer; probe=modern > save answer initialize",
		},
		"a remembered refusal and a slow boot": {
			script:  "remember; open-legacy; start > probe timer; timeout > initialize; probe=unknown > save",
			refused: true,
		},
		"a remembered refusal and a kept process": {
			negotiation: handshake.Negotiation{Kept: true},
			script:      "remember; open-legacy; start > initialize",
			refused:     true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, &test.negotiation, test.script)
			if refused := test.negotiation.Refusal() != nil; refused != test.refused {
				t.Errorf("in the end a refusal is known: %v, want %v", refused, test.refused)
			}
		})
	}
}

func TestServerThatGaveNoRefusalCostsLaterSessionsNoTime(t *testing.T) {
	for first, later := range map[string]string{
		"open-modern; start > probe; open-legacy > initialize; initialize=legacy > save accept":                            "probe initialize",
		"open-modern; start > probe; exit > answer stop; open-legacy; start > initialize; initialize=legacy > save accept": "initialize",
	} {
		var earlier, next handshake.Negotiation
		play(t, &earlier, first)
		next.Remember(modern, earlier.Refusal())
		play(t, &next, "open-legacy; start > "+later)
	}
}

func play(t *testing.T, n *handshake.Negotiation, script string) {
	t.Helper()
	for row := range strings.SplitSeq(script, ";") {
		event, want, _ := strings.Cut(row, ">")
		var got []string
		for _, action := range report(n, strings.TrimSpace(event)) {
			got = append(got, describe(action))
		}
		if strings.Join(got, " ") != strings.TrimSpace(want) {
			t.Fatalf("%s: got %q", row, got)
		}
	}
}

func report(n *handshake.Negotiation, event string) []handshake.Action {
	switch event {
	case "remember":
		n.Remember(modern, replies["unknown"].Body)
		return nil
	case "open-none":
		return n.Open(handshake.Request{}, false)
	case "open-legacy":
		return n.Open(legacy, false)
	case "open-modern":
		return n.Open(modern, false)
	case "ready":
		return n.ClientReady()
	case "start":
		return n.Started()
	case "timeout":
		return n.TimedOut()
	case "exit":
		defer n.Stopped()
		return n.Exited(false)
	}
	step, reply, _ := strings.Cut(event, "=")
	return n.Answered(steps[step], replies[reply])
}

func describe(action handshake.Action) string {
	for name, step := range steps {
		if action.Kind == handshake.Send && action.Step == step {
			return name
		}
	}
	return kinds[action.Kind]
}
