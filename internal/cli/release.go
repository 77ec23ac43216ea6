package cli

import (
	"context"
	"slices"
	"sync"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/transport/keeper"
)

// release ends the servers' unused kept processes, which could hold a port or a lock that their next start needs.
func release(ctx context.Context, usual keeper.Client, servers []server.Spec, why string) {
	var releasing sync.WaitGroup
	for _, spec := range servers {
		own := usual
		own.Home = usual.Home.For(spec)
		releasing.Go(func() { own.Clear(ctx, spec, why) })
	}
	releasing.Wait()
}

// homesOf returns the usual state folder, and any other that one of the servers uses.
func homesOf(usual state.Dir, servers []server.Spec) []state.Dir {
	homes := []state.Dir{usual}
	for _, spec := range servers {
		if !slices.Contains(homes, usual.For(spec)) {
			homes = append(homes, usual.For(spec))
		}
	}
	return homes
}
