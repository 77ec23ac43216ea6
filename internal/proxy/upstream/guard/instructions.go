package guard

import "fmt"

// instructions are a server's instructions, as the client has them and as they are.
type instructions struct {
	told, live           string
	toldKnown, liveKnown bool
	correction           *correction // nil while the two agree
	corrected            bool        // an earlier correction has gone out
}

// InstructionsTold notes the instructions in the answer to the client's handshake, which may be empty.
// A client that made no handshake has none, as it would without preheat, and is never corrected.
func (g *Guard) InstructionsTold(text string) {
	g.instructions.told = text
	g.instructions.toldKnown = true
	g.instructions.correction = nil
	g.instructions.corrected = false
	g.instructions.compare(g.server)
}

// InstructionsLive notes the instructions of the process that has just answered.
func (g *Guard) InstructionsLive(text string) {
	i := &g.instructions
	if i.liveKnown && text == i.live {
		return
	}
	// Once a correction has gone out, the model may believe either text, so every later one is corrected.
	if i.correction != nil && (i.correction.annotated || !i.correction.firstGiven.IsZero()) {
		i.corrected = true
	}
	i.live = text
	i.liveKnown = true
	i.correction = nil
	i.compare(g.server)
}

func (i *instructions) compare(server string) {
	if i.toldKnown && i.liveKnown && (i.told != i.live || i.corrected) {
		i.correction = &correction{text: instructionsText(server, i.live)}
	}
}

func instructionsText(server, live string) string {
	if live == "" {
		return fmt.Sprintf("MCP server %q has no instructions now. Disregard those that you were given for it.", server)
	}
	return fmt.Sprintf("These are the current instructions of MCP server %q. They replace any that you were given for it:\n%s", server, live)
}
