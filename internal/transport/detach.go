package transport

// A Detacher is a link whose server can finish its boot without the session.
type Detacher interface {
	// Detach is called when the session ends before the server is ready, in place of CloseInput.
	// If the boot is worth finishing, as one whose catalogue is unknown always is, the link then ends
	// and the server runs on. Detach may wait some hundred milliseconds. Close must still follow.
	Detach(catalogueKnown bool)
}

// An Heir is a link whose process may have been started before the dial, by someone else.
type Heir interface {
	// Inherited reports whether it was. The time to its first answer then says nothing about a boot.
	Inherited() bool
}
