package journal

import (
	"slices"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

var changesFile = rotatingFile{name: "changes.jsonl", limit: 64 << 10}

// A Notice is something that happened to a server in a session, and that the person should hear of.
type Notice struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	Server  string    `json:"server"`
	// Text follows the server's name in a sentence. It is one masked line, but it may quote what
	// the server printed, so it is not for a model.
	Text    string `json:"text"`
	Failure bool   `json:"failure"` // if not, the server's tools changed
	Client  string `json:"client"`
	Origin
}

// Notices returns the failures and the changes of tools in all sessions after a time, oldest first.
// While nothing has been written since then, it costs a few calls of stat.
func Notices(home state.Dir, since time.Time) ([]Notice, error) {
	notices, err := readValues[Notice](home, changesFile, since)
	if err != nil {
		return nil, err
	}
	notices = slices.DeleteFunc(notices, func(n Notice) bool { return n.Version != formatVersion || !n.Time.After(since) })
	failures, err := Failures(home, since)
	if err != nil {
		return nil, err
	}
	for _, failure := range failures {
		if failure.Cause != lateCause {
			notices = append(notices, failure.notice())
		}
	}
	slices.SortStableFunc(notices, func(a, b Notice) int { return a.Time.Compare(b.Time) })
	return notices, nil
}

func (f *Failure) notice() Notice {
	var what string
	switch {
	case f.State == Overdue && f.Recovered.IsZero():
		what = "left a call unanswered"
	case f.State == Overdue:
		what = "answered a call late"
	case !f.Recovered.IsZero():
		what = "failed, and was back after " + text.Duration(f.Recovered.Sub(f.Time))
	case f.State == server.Restarting:
		what = "failed, and is being restarted"
	case f.State == server.Stuck:
		what = "is stuck"
	case f.State == server.NeedsLogin:
		what = "needs a login"
	default:
		what = "has failed"
	}
	return Notice{
		Version: formatVersion, Time: f.lastNews(), Server: f.Server, Text: what + ": " + f.Cause,
		Failure: true, Client: f.Client, Origin: f.Origin,
	}
}
