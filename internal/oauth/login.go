package oauth

// A Client is how preheat is known to an authorization server.
type Client struct {
	ID     string `json:"id"` // an https URL stands for a client ID metadata document
	Secret string `json:"secret,omitempty"`
	Port   int    `json:"port,omitempty"` // of the redirect address, if it is fixed
}
