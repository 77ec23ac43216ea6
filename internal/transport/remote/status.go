package remote

import (
	"cmp"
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
	detail string // safe to show

	inSession    bool
	credentialed bool // the request had a token or headers of the user's
	elsewhere    bool // it came from another origin, after a redirect
}

func (r *statusError) Error() string {
	words := strings.TrimSpace(fmt.Sprintf("answered HTTP %d %s", r.status, http.StatusText(r.status)))
	if wait, given := r.retryAfter(); given {
		words += " and asked to wait " + text.Duration(wait)
	}
	if r.detail != "" {
		words += " (" + r.detail + ")"
	}
	return words
}

// detail finds the words in a response that explain its status.
func (c *conn) detail(response *http.Response, body []byte) string {
	var words string
	switch target, err := response.Location(); {
	case response.StatusCode/100 == 3 && err == nil:
		words = "a redirect to " + origin(target) + target.EscapedPath() + " that is not safe to follow; configure that URL if it is right"
	case !c.trusts(response.Request.URL):
		words = "from " + origin(response.Request.URL) + ", where it redirects and credentials do not follow; configure that URL if it is right"
	case jsonrpc.Valid(body):
		v := jsonrpc.Value(strings.TrimSpace(string(body)))
		words = cmp.Or(v.Get("error", "message").Text(), v.Get("error_description").Text(), v.Get("message").Text(), v.Get("error").Text(), v.Get("detail").Text())
	case mediaType(response.Header) != "text/html":
		words = string(body)
	}
	if words = strings.TrimSpace(c.secrets.Line(words)); strings.EqualFold(words, http.StatusText(response.StatusCode)) {
		return ""
	}
	return text.Clip(words, 300)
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
	return id != nil && reply.ID.Equal(id)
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
	said := strings.ToLower(r.detail)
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
