package session

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

// jobs are the requests that the gateway answers itself, often after a wait for its servers.
// The gateway's lock guards them.
type jobs struct {
	lock  sync.Locker
	out   *outlet
	flush func()

	ctx     context.Context // it ends with the session
	stopAll context.CancelFunc
	waiting atomic.Int32
	open    jsonrpc.Pending[*job]
}

// A job is one such request.
type job struct {
	id        jsonrpc.Value
	ctx       context.Context // it ends when there is no more reason to wait
	stop      context.CancelFunc
	cancelled bool
}

func newJobs(lock sync.Locker, out *outlet, flush func()) *jobs {
	js := &jobs{lock: lock, out: out, flush: flush}
	js.ctx, js.stopAll = context.WithCancel(context.Background())
	js.open.Exact = true
	return js
}

// begin notes that a request is owed an answer.
func (js *jobs) begin(request jsonrpc.Message) *job {
	j := &job{id: request.ID.Clone()}
	j.ctx, j.stop = context.WithCancel(js.ctx)
	js.open.Put(j.id, j)
	return j
}

// finish sends the reply under the job's id, unless the client has cancelled the request.
func (js *jobs) finish(j *job, reply jsonrpc.Message) {
	j.stop()
	if j.cancelled {
		return
	}
	js.open.Take(j.id)
	js.out.sendOwn(reply.WithID(j.id))
}

// cancel ends the job with this id, if there is one.
func (js *jobs) cancel(id jsonrpc.Value) {
	j, found := js.open.Take(id)
	if found {
		j.cancelled = true
		j.stop()
	}
}

// after runs wait on another goroutine, and then runs then under the gateway's lock.
func (js *jobs) after(wait, then func()) {
	js.waiting.Add(1)
	go func() {
		defer js.waiting.Add(-1)
		wait()
		js.lock.Lock()
		then()
		js.lock.Unlock()
		js.flush()
	}()
}

// afterSurvey is like after, but runs then at once if all replies are in, as they are when they come from disk.
func (js *jobs) afterSurvey(s *survey, wait, then func()) {
	if s.complete() {
		then()
		return
	}
	js.after(wait, then)
}

// A survey is one request that was put to several servers.
type survey struct {
	asked   members
	answers []<-chan jsonrpc.Message // each is nil once its reply has come
	replies []jsonrpc.Message        // the zero message stands for one that has not
}

// ask puts a request to servers. With the id of a client's request, cancelling that cancels these too.
func ask(asked members, id jsonrpc.Value, method string, params jsonrpc.Value) *survey {
	s := &survey{asked: asked, answers: make([]<-chan jsonrpc.Message, len(asked)), replies: make([]jsonrpc.Message, len(asked))}
	for i, m := range asked {
		s.answers[i] = m.server.Ask(jsonrpc.NewRequest(id, method, params))
	}
	s.collect()
	return s
}

// collect takes the replies that have come.
func (s *survey) collect() {
	for i, answer := range s.answers {
		select {
		case s.replies[i] = <-answer:
			s.answers[i] = nil
		default:
		}
	}
}

// wait waits until all servers have replied, or ctx ends.
func (s *survey) wait(ctx context.Context) { s.waitUntil(ctx, s.complete) }

// waitUntil is like wait, but also ends as soon as enough reports true.
func (s *survey) waitUntil(ctx context.Context, enough func() bool) {
	cases := []reflect.SelectCase{{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(ctx.Done())}}
	for _, answer := range s.answers {
		cases = append(cases, reflect.SelectCase{Dir: reflect.SelectRecv, Chan: reflect.ValueOf(answer)})
	}
	for ctx.Err() == nil && !s.complete() && !enough() {
		chosen, value, _ := reflect.Select(cases)
		if chosen > 0 {
			s.replies[chosen-1], _ = reflect.TypeAssert[jsonrpc.Message](value)
			s.answers[chosen-1] = nil
		}
		s.collect()
	}
}

// complete reports whether every server has replied.
func (s *survey) complete() bool {
	return !slices.ContainsFunc(s.answers, func(answer <-chan jsonrpc.Message) bool { return answer != nil })
}

// silent returns the servers that have not replied.
func (s *survey) silent() members {
	var silent members
	for i, answer := range s.answers {
		if answer != nil {
			silent = append(silent, s.asked[i])
		}
	}
	return silent
}

// count returns how many replies are of a kind.
func (s *survey) count(kind jsonrpc.Kind) int {
	count := 0
	for _, reply := range s.replies {
		if reply.Kind == kind {
			count++
		}
	}
	return count
}
