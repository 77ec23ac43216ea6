package hook

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/state/journal"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	bookmarkFolder  = "prompts"
	bookmarkVersion = 1

	// writeLag is far longer than a notice takes to reach the disk.
	writeLag = time.Second
)

// A bookmark says how far one session's person has been told. It also holds the state folders of that session's
// servers, so that a prompt need not wait for the client's configs to be read.
type bookmark struct {
	Version int         `json:"version"`
	Told    time.Time   `json:"told"`
	Homes   []state.Dir `json:"homes"`
}

func (c Client) bookmarkName() string {
	return server.Digest(strconv.Itoa(c.PID), c.Session) + ".json"
}

func (c Client) loadBookmark(home state.Dir) (mark bookmark, found bool) {
	mark = state.ReadJSON[bookmark](home.Path(bookmarkFolder, c.bookmarkName()))
	return mark, mark.Version == bookmarkVersion
}

func (c Client) saveBookmark(home state.Dir, mark bookmark) {
	mark.Version = bookmarkVersion
	_ = state.WriteJSON(home, bookmarkFolder, c.bookmarkName(), mark) // at worst, something is said twice
}

// BeginNews notes that the person knows of all that happened before a time, and where the session's servers
// keep their journals. A session that has a bookmark already, as after a compaction, keeps its place.
func (c Client) BeginNews(home state.Dir, homes []state.Dir, told time.Time) {
	_, found := c.loadBookmark(home)
	if !found || !c.Underway {
		c.saveBookmark(home, bookmark{Told: told, Homes: homes})
	}
}

// News returns one line for each of the session's servers that has failed, or whose tools have changed,
// since the last prompt. It is for the person alone, since it may quote what a server printed.
func (c Client) News(home state.Dir) Reply {
	mark, found := c.loadBookmark(home)
	if !found {
		mark = bookmark{Told: time.Now().Add(-24 * time.Hour), Homes: []state.Dir{home}}
	}
	notices := gather(mark.Homes, func(h state.Dir) ([]journal.Notice, error) { return journal.Notices(h, mark.Told) })
	if len(notices) == 0 {
		return Reply{}
	}
	notices = slices.DeleteFunc(notices, func(n journal.Notice) bool { return !c.owns(n.Origin, n.Client) })
	// Moving past other sessions' notices too spares the next prompt from reading them again.
	told := []time.Time{mark.Told, time.Now().Add(-writeLag)}
	for _, notice := range notices {
		told = append(told, notice.Time)
	}
	mark.Told = slices.MaxFunc(told, time.Time.Compare)
	c.saveBookmark(home, mark)
	return Reply{ForUser: summarize(notices)}
}

// summarize gives each server's latest failure and latest change of tools. The notices are oldest first.
func summarize(notices []journal.Notice) string {
	type latest struct{ failure, change string }
	byServer := map[string]latest{}
	for _, notice := range notices {
		news := byServer[notice.Server]
		if notice.Failure {
			news.failure = notice.Text
		} else {
			news.change = notice.Text
		}
		byServer[notice.Server] = news
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(byServer)) {
		news := byServer[name]
		said := news.change + news.failure
		if news.change != "" && news.failure != "" {
			said = news.change + ", and " + news.failure
		}
		lines = append(lines, oneLine("preheat: "+name+" "+said))
	}
	return text.Clip(strings.Join(lines, "\n"), longestList)
}
