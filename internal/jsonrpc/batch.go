package jsonrpc

// Split returns the messages of a batch, and those of its items that are no message.
// Both point into the batch.
func Split(batch Message) (messages []Message, bad []BadLine) {
	for item := range batch.Body.Items() {
		m, err := Parse(item)
		if err != nil || m.Kind == Batch {
			bad = append(bad, BadLine{Line: item, Err: ErrEnvelope})
			continue
		}
		messages = append(messages, m)
	}
	return messages, bad
}
