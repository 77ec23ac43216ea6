// Package agents tests preheat behind real agent clients, Claude Code and Codex, against a
// scripted model on loopback. No account is needed, and each client gets a scratch home.
//
// The clients race their first request against limits of a second or two, which they miss when
// other packages' tests starve them of processors. So these run only when asked for, by themselves:
//
//	go test ./test/agents -parallel 1 -launches 1
//
// The slow server then stays silent until the model has been asked. With -boot it takes a set time.
package agents
