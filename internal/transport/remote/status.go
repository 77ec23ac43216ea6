package remote

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
	"github.com/preheat-mcp/preheat/internal/mcp"
	"github.com/preheat-mcp/preheat/internal/text"
)

// A statusError is a response with any status but 2xx.
type statusError struct {
	status int
	header http.Header
	body   []byte
	advice string // preheat's own words about a redirect
	said   string // what the body says, masked and clipped

	// isAnswer means that said tells what is wrong with the client's own request. A direct connection
	// would show that to the model. Anything else is the server's output, and only for a person.
	isAnswer bool

	inSession    bool
	credentialed bool // the request had a token or headers of the user's
	elsewhere    bool // it came from another origin, after a redirect
}

func (r *statusError) Error() string {
	words := strings.TrimSpace(fmt.Sprintf("answered HTTP %d %s", r.status, http.StatusText(r.status)))
	if wait, given := r.retryAfter(); given {
		words += " and asked to wait " + text.Duration(wait)
	}
	switch {
	case r.advice != "":
		words += " (" + r.advice + ")"
	case r.said != "" && r.isAnswer:
		words += " (" + r.said + ")"
	}
	return words
}

// withheld returns what a response said that the words of err leave out.
func withheld(err error) string {
	if refused, ok := errors.AsType[*statusError](err); ok && !refused.isAnswer {
		return refused.said
	}
	return ""
}

// advice says what to do about a response that has to do with a redirect, and is empty for any other.
func (c *client) advice(response *http.Response) string {
	var words string
	target, err := response.Location()
	switch {
	case response.StatusCode/100 == 3 && err == nil:
		words = "a redirect to " + origin(target) + target.EscapedPath() + " that is not safe to follow; configure that URL if it is right"
	case !c.trusts(response.Request.URL):
		words = "from " + origin(response.Request.URL) + ", where it redirects and credentials do not follow; configure that URL if it is right"
	}
	return text.Clip(c.secrets.Line(words), maxExplanation)
}

const maxExplanation = 300

// explanation finds the words in a response's body that explain its status.
func (c *client) explanation(response *http.Response, body []byte) string {
	var words string
	switch {
	case jsonrpc.Valid(body):
		v := jsonrpc.Value(bytes.TrimSpace(body))
		words = cmp.Or(v.Get("error", "message").Text(), v.Get("error_description").Text(), v.Get("message").Text(), v.Get("error").Text(), v.Get("detail").Text())
	case mediaType(response.Header) != "text/html" && !bytes.Contains(body, []byte(`"jsonrpc"`)):
		words = string(body)
	}
	words = strings.TrimSpace(c.secrets.Line(words))
	if strings.EqualFold(words, http.StatusText(response.StatusCode)) {
		return ""
	}
	return text.Clip(words, maxExplanation)
}

func (r *statusError) retryAfter() (wait time.Duration, given bool) {
	value := r.header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second, true
	}
	if date, err := http.ParseTime(value); err == nil {
		return max(time.Until(date), 0), true
	}
	return 0, false
}

// busy reports whether the server turned the request away for now. A bare 503 proves nothing:
// proxies also send one when the server hangs up in the middle of a request.
func (r *statusError) busy() bool {
	_, given := r.retryAfter()
	return r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable && given
}

// isServerFault reports whether this is a 5xx, and not the server's own answer to the request with this id.
func (r *statusError) isServerFault(id jsonrpc.Value) bool {
	return r.status >= http.StatusInternalServerError && !r.answers(id)
}

// answers reports whether the body is the reply to the request with this id.
func (r *statusError) answers(id jsonrpc.Value) bool {
	reply, _ := r.reply()
	return reply.ID.IsID(id)
}

// didNotRun reports whether the status proves that the request had no effect.
func (r *statusError) didNotRun() bool {
	switch r.status {
	case http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusPermanentRedirect,
		http.StatusUnauthorized, http.StatusForbidden, http.StatusProxyAuthRequired,
		http.StatusRequestEntityTooLarge, http.StatusRequestHeaderFieldsTooLarge:
		return true
	}
	return r.busy() || r.misaddressed()
}

// misaddressed reports whether the status may mean that the URL speaks another era or transport.
func (r *statusError) misaddressed() bool {
	switch r.status {
	case http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotAcceptable,
		http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return true
	}
	return false
}

// reply returns the JSON-RPC error in the body, if there is one.
func (r *statusError) reply() (jsonrpc.Message, bool) {
	m, err := parse(r.body)
	return m, err == nil && m.Kind == jsonrpc.Error
}

// forgotSession reports whether the server no longer knows the session. The status for that
// is 404, but servers written after the TypeScript SDK's examples say it with 400.
func (r *statusError) forgotSession(id jsonrpc.Value) bool {
	reply, _ := r.reply()
	said := strings.ToLower(r.said)
	switch {
	case !r.inSession:
		return false
	case r.status == http.StatusNotFound:
		return !r.answers(id) || strings.Contains(said, "session") && reply.Code() != jsonrpc.CodeMethodNotFound
	case r.status == http.StatusBadRequest:
		return !r.answers(id) && (strings.Contains(said, "session") || strings.Contains(said, "not initialized"))
	}
	return false
}

func isModernError(m jsonrpc.Message) bool {
	code := m.Code()
	return code == mcp.CodeHeaderMismatch || code == mcp.CodeMissingCapability || code == mcp.CodeUnsupportedVersion
}
