package jsonrpc_test

import (
	"slices"
	"testing"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

func TestPendingFindsAnIDHoweverItIsSpelled(t *testing.T) {
	for _, echoed := range []string{`1`, `1.0`, `1e0`, `10e-1`, `"1"`, `"\u0031"`, `"1.0"`} {
		var pending jsonrpc.Pending[string]
		pending.Add("first")
		pending.Add("second")
		if got, _ := pending.Take(jsonrpc.Value(echoed)); got != "first" || pending.Len() != 1 {
			t.Errorf("Take(%s) = %q and leaves %d, want the first of two", echoed, got, pending.Len())
		}
	}
}

func TestPendingKeepsDifferentIDsApart(t *testing.T) {
	ids := []string{`1`, `"1"`, `1.5`, `-1`, `""`, `"a"`, `9007199254740992`, `9007199254740993`}
	var pending jsonrpc.Pending[string]
	for _, id := range ids {
		pending.Put(jsonrpc.Value(id), id)
	}
	for _, id := range ids {
		if got, _ := pending.Get(jsonrpc.Value(id)); got != id {
			t.Errorf("Get(%s) = %s", id, got)
		}
	}
	if got, found := pending.Take(nil); found {
		t.Errorf("an absent id found %s", got)
	}
	if got := pending.TakeAll(); !slices.Equal(got, ids) || pending.Len() != 0 {
		t.Errorf("TakeAll = %v and leaves %d, want all in order", got, pending.Len())
	}
}

func TestSplit(t *testing.T) {
	batch, err := jsonrpc.Parse([]byte(`[{"jsonrpc":"2.0","id":1,"method":"a"},7,[{}],{"jsonrpc":"2.0","method":"b"}]`))
	if err != nil {
		t.Fatal(err)
	}
	messages, bad := jsonrpc.Split(batch)
	if len(messages) != 2 || messages[0].Method != "a" || messages[1].Method != "b" || len(bad) != 2 {
		t.Errorf("Split = %v, %v, want the two messages and two bad items", messages, bad)
	}
}

func TestExactPendingTellsAStringFromANumber(t *testing.T) {
	pending := jsonrpc.Pending[string]{Exact: true}
	pending.Put(jsonrpc.Int(1), "the call")
	_, got := pending.Get(jsonrpc.String("1"))
	_, took := pending.Take(jsonrpc.String("1"))
	_, tookFloat := pending.Take(jsonrpc.Value("1.0"))
	if got || took || !tookFloat {
		t.Errorf(`"1" finds it: %v, and takes it: %v; 1.0 takes it: %v`, got, took, tookFloat)
	}
}
