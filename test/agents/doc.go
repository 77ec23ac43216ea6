// Package agents tests preheat behind real agent clients, Claude Code and Codex, against a
// scripted model on loopback. No account is needed, and each client gets a scratch home.
//
// By default the slow server stays silent until the model has been asked, which is quick and
// holds on a loaded machine. The long form gives it a real boot time and counts many launches:
//
//	go test ./test/agents -v -timeout 1h -parallel 1 -boot 15s -launches 5
package agents
