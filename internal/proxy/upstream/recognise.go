package upstream

import (
	"slices"
	"strings"
)

// knownCauses put common failures in preheat's own words, which a model may be given. The first that fits counts.
var knownCauses = []struct {
	signs []string
	cause string
}{
	{[]string{"EADDRINUSE", "ddress already in use"}, "a port that it needs is in use"},
	{[]string{"connect to the Docker daemon"}, "Docker is not running"},
	{[]string{"ENOTEMPTY"}, "its package cache may be damaged"},
	{[]string{"code E404", "code ETARGET"}, "npm cannot find its package"},
	{[]string{"Cannot find module", "ERR_MODULE_NOT_FOUND", "ModuleNotFoundError"}, "a module that it needs is missing"},
	{[]string{"ENOTFOUND", "EAI_AGAIN", "Name or service not known"}, "a host name could not be resolved"},
	{[]string{"ECONNREFUSED", "onnection refused"}, "a connection that it needs was refused"},
	{[]string{"ENOSPC", "No space left on device"}, "the disk is full"},
	{[]string{"out of memory"}, "it ran out of memory"},
}

// recognise returns the cause that a server's last output points to, or "".
func recognise(output string) string {
	for _, known := range knownCauses {
		if slices.ContainsFunc(known.signs, func(sign string) bool { return strings.Contains(output, sign) }) {
			return known.cause
		}
	}
	return ""
}
