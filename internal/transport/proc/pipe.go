package proc

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/preheat-mcp/preheat/internal/secret"
)

const (
	maxLine = 32 << 10 // of stderr; a longer line arrives in pieces

	narrowPipe = 64 << 10
	widePipe   = 1 << 20
	wideFor    = 5 * time.Second
)

// stdio returns both ends of a server's stdin, stdout and stderr.
func stdio() (ours, theirs []*os.File, err error) {
	for stream := range 3 {
		our, their, err := newPipe(stream == 0)
		if err != nil {
			closeAll(append(ours, theirs...)...)
			return nil, nil, err
		}
		ours = append(ours, our)
		theirs = append(theirs, their)
	}
	return ours, theirs, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// control runs use on a file's descriptor, which Fd would put in blocking mode.
func control(file *os.File, use func(fd uintptr)) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(use)
}

// A pipe is our end of one of a server's streams.
type pipe struct {
	file *os.File
	wide atomic.Bool
}

// widen makes room for large messages, for a while. Linux gives each user a budget of 64 wide
// pipes and cripples every new pipe past it, so only those in heavy use may be wide.
func (p *pipe) widen() {
	if p.wide.CompareAndSwap(false, true) && resize(p.file, widePipe) {
		time.AfterFunc(wideFor, func() {
			resize(p.file, narrowPipe) // This is refused while the pipe holds more, and then it is still in use.
			p.wide.Store(false)
		})
	}
}

// Widening returns one of our own standard streams such that a large message widens its pipe.
func Widening(file *os.File) io.ReadWriter { return &pipe{file: file} }

func (p *pipe) Read(b []byte) (int, error) {
	n, err := p.file.Read(b)
	if n >= narrowPipe {
		p.widen()
	}
	return n, err
}

func (p *pipe) Write(b []byte) (int, error) {
	if len(b) > narrowPipe {
		p.widen()
	}
	return p.file.Write(b)
}

// An outputPipe reads a pipe that may never end by itself, since any descendant can hold it open.
type outputPipe struct {
	pipe
	read    atomic.Int64 // when it was last read, as the time since launch
	cutting atomic.Bool
	rest    io.Reader // what the pipe held when it was cut
	midLine bool
}

var launch = time.Now()

// cut makes Read report an end after what the pipe holds now. Reading may go on afterwards.
func (o *outputPipe) cut() {
	if o.cutting.CompareAndSwap(false, true) {
		_ = o.file.SetReadDeadline(launch)
	}
}

func (o *outputPipe) Read(b []byte) (n int, err error) {
	if o.rest == nil {
		n, err = o.pipe.Read(b)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			_ = o.file.SetReadDeadline(time.Time{})
			o.rest = io.LimitReader(o.file, int64(buffered(o.file)))
		}
	}
	if o.rest != nil {
		n, err = o.rest.Read(b)
		if err != nil {
			o.rest = nil
			o.cutting.Store(false)
		}
	}
	if n > 0 {
		o.read.Store(int64(time.Since(launch)))
		o.midLine = b[n-1] != '\n'
	}
	return n, err
}

func (o *outputPipe) lastRead() time.Time {
	if since := o.read.Load(); since != 0 {
		return launch.Add(time.Duration(since))
	}
	return time.Time{}
}

// eachLine hands over the lines of r, without their endings, until it ends.
func eachLine(r io.Reader, secrets *secret.Set, use func(line []byte)) {
	lines := bufio.NewScanner(r)
	lines.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		used, line, err := bufio.ScanLines(data, atEOF)
		if used > 0 || len(data) < maxLine {
			return used, line, err
		}
		// Break between words, and never in a secret: its halves would not be recognised.
		// The break lies in the first half of data, so a secret that crosses it is seen whole.
		const half = maxLine / 2
		used = secrets.Boundary(string(data), cmp.Or(bytes.LastIndexAny(data[:half], " \t\r\",")+1, half))
		return used, data[:used], nil
	})
	lines.Buffer(make([]byte, 256), maxLine) // Most servers print little, so the buffer starts small.
	for lines.Scan() {
		use(lines.Bytes())
	}
}
