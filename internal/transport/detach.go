package transport

// A Detacher is a link whose server can finish its boot without the session.
type Detacher interface {
	// Detach is called when the session ends before the server is ready, in place of CloseInput.
	// If the boot is worth finishing, as one whose catalogue is unknown always is, the link then ends
	// and the server runs on. Detach may wait some hundred milliseconds. Close must still follow.
	Detach(catalogueKnown bool)
}
