package httpfront

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
)

// serveReady answers with the gate's result. A load balancer that bears no token gets the verdict alone.
func (f *Front) serveReady(w http.ResponseWriter, r *http.Request, trusted bool) {
	query := r.URL.Query()
	var deadline server.Duration
	if query.Has("deadline") {
		if err := deadline.Set(query.Get("deadline")); err != nil {
			writeText(w, http.StatusBadRequest, "deadline: "+err.Error())
			return
		}
	}
	need := strings.FieldsFunc(strings.Join(query["need"], ","), func(r rune) bool { return r == ',' })
	for i, name := range need {
		need[i] = strings.TrimSpace(name)
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(f.draining, cancel)()
	result, err := f.pool.Await(ctx, need, time.Duration(deadline))

	status, draining := http.StatusOK, f.draining.Err() != nil
	if draining {
		result, err = stopping(result), nil
	}
	if draining || len(result.Missing) > 0 {
		status = http.StatusServiceUnavailable
	}
	lastIfDraining(f.draining, w)
	w.Header().Set("Cache-Control", "no-store")
	switch {
	case err != nil && trusted:
		writeText(w, http.StatusBadRequest, err.Error())
	case err != nil:
		writeText(w, http.StatusBadRequest, "need: no such server")
	case trusted:
		body, _ := json.Marshal(result)
		writeJSON(w, status, append(body, '\n'))
	default:
		writeText(w, status, http.StatusText(status))
	}
}

func stopping(result server.Result) server.Result {
	missing := append([]server.Missing{}, result.Missing...)
	for _, name := range result.Ready {
		missing = append(missing, server.Missing{Server: name, State: server.Stopped, Cause: "preheat is shutting down"})
	}
	return server.Result{Ready: []string{}, Missing: missing, WaitedMS: result.WaitedMS}
}
