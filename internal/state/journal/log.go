package journal

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/preheat-mcp/preheat/internal/server"
	"github.com/preheat-mcp/preheat/internal/state"
	"github.com/preheat-mcp/preheat/internal/text"
)

const (
	maxLogSize = 5 << 20
	// A log's first line gives the format's version, the time that tells this file from the
	// one that takes its place, and the server's name.
	logHeader = "# preheat log 1 "
	logTime   = "2006-01-02T15:04:05.000Z07:00"
)

// logName turns any server name into a file name of its own, also where case is ignored.
func logName(name string) string {
	readable := text.Identifier(strings.ToLower(name))
	return readable[:min(len(readable), 40)] + "-" + server.Digest(name)[:state.ShortDigest] + ".log"
}

func (o *output) appendLog(runs []run) error {
	if len(runs) == 0 {
		return nil
	}
	pid := os.Getpid()
	var log bytes.Buffer
	for _, r := range runs {
		stamp := fmt.Sprintf("%s [%d] %-7s ", time.UnixMilli(r.at).Format(logTime), pid, r.source)
		lines := strings.TrimSuffix(o.secrets.Redact(string(r.lines)), "\n")
		if r.source == fromPreheat {
			lines = o.secrets.Line(lines)
		}
		log.Grow(len(lines) + r.count*len(stamp) + 1)
		for line := range strings.SplitSeq(lines, "\n") {
			if strings.ContainsFunc(line, func(r rune) bool { return r < ' ' || r > '~' }) {
				line = o.secrets.Line(line)
			}
			log.WriteString(stamp)
			log.WriteString(line)
			log.WriteByte('\n')
		}
	}
	header := func() string {
		return logHeader + time.Now().Format(time.RFC3339Nano) + " " + text.Line(o.server.Name) + "\n"
	}
	return rotatingFile{logName(o.server.Name), maxLogSize, header}.append(o.home, log.Bytes())
}

// LogAsJSON turns lines of a log into one JSON object each. It leaves out any that is damaged.
func LogAsJSON(lines []byte) []byte {
	var objects bytes.Buffer
	encoder := json.NewEncoder(&objects)
	encoder.SetEscapeHTML(false)
	for line := range strings.Lines(string(lines)) {
		var object struct {
			Time   string `json:"time"`
			PID    int    `json:"preheat_pid"`
			Source string `json:"source"`
			Text   string `json:"text"`
		}
		_, err := fmt.Sscanf(line, "%s [%d] %s", &object.Time, &object.PID, &object.Source)
		if err != nil {
			continue
		}
		_, object.Text, _ = strings.Cut(strings.TrimSuffix(line, "\n"), fmt.Sprintf("] %-7s ", object.Source))
		_ = encoder.Encode(object) // a buffer takes anything
	}
	return objects.Bytes()
}

// Logged returns the names of the servers that have a log in a state folder, sorted.
func Logged(home state.Dir) []string {
	files, _ := os.ReadDir(home.Path(logsFolder))
	var names []string
	for _, entry := range files {
		file, err := os.Open(home.Path(logsFolder, entry.Name()))
		if err != nil {
			continue
		}
		header, isLog := strings.CutPrefix(firstLine(file), logHeader)
		if isLog {
			_, name, _ := strings.Cut(strings.TrimSuffix(header, "\n"), " ")
			names = append(names, name)
		}
		_ = file.Close()
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func firstLine(r io.Reader) string {
	line, err := bufio.NewReader(r).ReadString('\n')
	if err != nil {
		return ""
	}
	return line
}

// A Log reads one server's log, and keeps its place as the files rotate.
type Log struct {
	path   string
	header string // of the file that offset is in
	offset int64
}

// OpenLog returns the log of the named server, which need not exist yet.
func OpenLog(home state.Dir, name string) *Log {
	return &Log{path: home.Path(logsFolder, logName(name))}
}

// Next returns the whole lines that have come since the last call; at first, all of them.
// It returns [fs.ErrNotExist] while there is no log.
func (l *Log) Next() ([]byte, error) {
	// The current file is opened first: if it rotates now, it is merely opened twice.
	current, currentErr := openPart(l.path)
	defer current.close()
	older, olderErr := openPart(l.path + olderSuffix)
	defer older.close()
	if currentErr != nil && (olderErr != nil || !errors.Is(currentErr, fs.ErrNotExist)) {
		return nil, currentErr
	}
	parts := []part{older, current}
	if current.header != "" && current.header == l.header {
		parts = parts[1:]
	}
	var lines []byte
	for _, p := range parts {
		if p.header == "" {
			continue
		}
		if p.header != l.header {
			l.header = p.header
			l.offset = int64(len(p.header))
		}
		data, err := io.ReadAll(io.NewSectionReader(p.file, l.offset, 2*maxLogSize))
		if err != nil {
			return lines, err
		}
		data = data[:bytes.LastIndexByte(data, '\n')+1]
		l.offset += int64(len(data))
		lines = append(lines, data...)
	}
	return lines, nil
}

// A part is one of a log's two files. It has no header if it is absent or still empty.
type part struct {
	file   *os.File
	header string
}

func openPart(path string) (part, error) {
	file, err := os.Open(path)
	if err != nil {
		return part{}, err
	}
	return part{file, firstLine(file)}, nil
}

func (p part) close() { _ = p.file.Close() }
