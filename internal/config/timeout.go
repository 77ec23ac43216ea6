package config

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/config/document"
)

// TimeoutKeys returns how the entry's client is told its limits.
func (e Entry) TimeoutKeys() (start, call Timeout) {
	if e.Node == e.File.root().Get("mcp", "servers", e.Name) {
		return e.Client.Start.nested(), e.Client.Call.nested()
	}
	return e.Client.Start, e.Client.Call
}

func (t Timeout) nested() Timeout {
	if t.nestedKey != "" {
		t.Key = t.nestedKey
		t.Unconfirmed = true
	}
	return t
}

// StartTimeout returns how long the client waits for this server to start, or 0 if that is not known.
func (e Entry) StartTimeout() time.Duration {
	start, _ := e.TimeoutKeys()
	return start.of(e)
}

// CallTimeout returns how long the client waits for a call to this server, or 0 if that is not known.
func (e Entry) CallTimeout() time.Duration {
	_, call := e.TimeoutKeys()
	return call.of(e)
}

func (t Timeout) of(e Entry) time.Duration {
	if e.File.Guessed && e.Client.syntax == document.JSON {
		return 0 // clients whose files look alike count in different units
	}
	limit := cmp.Or(
		duration(e.keys.Get(strings.Split(t.Key, ".")...).Text(), t.Unit),
		duration(e.keys.Get(t.millisKey).Text(), ms),
	)
	if limit == 0 && t.Variable != "" {
		value, _ := newExpander(e).lookup(t.Variable)
		limit = duration(value, ms)
	}
	return cmp.Or(limit, t.Default)
}

// UnreadableTimeouts returns the entry's keys that should hold a limit, and hold something other than a number.
func (e Entry) UnreadableTimeouts() []Timeout {
	start, call := e.TimeoutKeys()
	var unreadable []Timeout
	for _, limit := range []Timeout{start, call} {
		value := e.keys.Get(limit.Key)
		_, err := strconv.ParseFloat(value.Text(), 64)
		isNew := len(unreadable) == 0 || unreadable[0].Key != limit.Key
		if value.Kind() == document.String && err != nil && isNew {
			unreadable = append(unreadable, limit)
		}
	}
	return unreadable
}

// duration reads a count of units, and returns 0 for anything but a positive number.
func duration(number string, unit time.Duration) time.Duration {
	n, err := strconv.ParseFloat(strings.ReplaceAll(number, "_", ""), 64)
	if err != nil || !(n > 0) {
		return 0
	}
	return time.Duration(min(n*float64(unit), 1<<62))
}
