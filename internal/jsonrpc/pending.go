package jsonrpc

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Key returns an id or a progress token as a map key. Two spellings of one value have the same
// key: 1 and 1.0, or a string with and without escapes.
func (v Value) Key() string {
	switch {
	case v.IsString() && slices.Contains(v, '\\'):
		return `"` + v.Text() + `"`
	case v.IsNumber() && !isDigits(v):
		if f, ok := v.Float(); ok && strings.ContainsAny(string(v), ".eE") {
			return strconv.FormatFloat(f, 'f', -1, 64)
		}
	}
	return string(v)
}

// IsID reports whether a reply with the id v answers the request with this id, by the rules of [Pending].
func (v Value) IsID(id Value) bool {
	return v != nil && id != nil && (v.Key() == id.Key() || requoted(v) == id.Key())
}

func isDigits(v Value) bool { return skipDigits(v, 0) == len(v) }

// Pending matches replies to the requests that wait for them. It holds one T for each request.
// The zero Pending is empty, and it is not safe for concurrent use.
//
// An id finds the request with the same [Value.Key]. Failing that, it finds one whose id differs
// only in its quotes, since some peers turn every id into a string or into a number.
type Pending[T any] struct {
	// Exact turns the second rule off. It is for ids that a peer chose, which may have both 1 and "1" open.
	Exact bool

	byKey  map[string]waiting[T]
	added  int64 // how many requests were ever added, which orders them
	lastID int64
}

type waiting[T any] struct {
	request T
	order   int64
}

// Add notes a request that is about to be sent, and returns a new id for it. The ids are small
// integers, which no parser can spoil.
func (p *Pending[T]) Add(request T) Value {
	p.lastID++
	id := Int(p.lastID)
	p.Put(id, request)
	return id
}

// Put notes a request under an id that its sender chose, in place of any other with that id.
func (p *Pending[T]) Put(id Value, request T) {
	if p.byKey == nil {
		p.byKey = map[string]waiting[T]{}
	}
	p.added++
	p.byKey[id.Key()] = waiting[T]{request, p.added}
}

// Get returns the request that id belongs to.
func (p *Pending[T]) Get(id Value) (request T, found bool) {
	w, found := p.byKey[id.Key()]
	if !found && !p.Exact {
		w, found = p.byKey[requoted(id)]
	}
	return w.request, found
}

// Take returns the request that id belongs to, which then waits no longer.
func (p *Pending[T]) Take(id Value) (request T, found bool) {
	key := id.Key()
	w, found := p.byKey[key]
	if !found && !p.Exact {
		key = requoted(id)
		w, found = p.byKey[key]
	}
	delete(p.byKey, key)
	return w.request, found
}

// requoted returns the key that id would have as a number if it is a string, and the other way round.
func requoted(id Value) string {
	if id.IsNumber() {
		return `"` + id.Key() + `"`
	}
	if number := Value(id.text()); number.IsNumber() {
		return number.Key()
	}
	return id.Key()
}

// Len returns how many requests wait.
func (p *Pending[T]) Len() int { return len(p.byKey) }

// All yields the waiting requests, in no order. The caller may take them as it goes.
func (p *Pending[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, w := range p.byKey {
			if !yield(w.request) {
				return
			}
		}
	}
}

// TakeAll returns the waiting requests, oldest first, and leaves none. Their ids are not given out again.
func (p *Pending[T]) TakeAll() []T {
	sorted := slices.SortedFunc(maps.Values(p.byKey), func(a, b waiting[T]) int { return cmp.Compare(a.order, b.order) })
	p.byKey = nil
	requests := make([]T, len(sorted))
	for i, w := range sorted {
		requests[i] = w.request
	}
	return requests
}
