package jsonrpc_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/preheat-mcp/preheat/internal/jsonrpc"
)

func TestAFailedWriteReportsWhatThePeerNeverGot(t *testing.T) {
	request := func(id int64) jsonrpc.Message { return jsonrpc.NewRequest(jsonrpc.Int(id), "m", nil) }
	length := len(request(1).Bytes())
	for taken, want := range map[int]string{0: "1 2 3", 5: "2 3", length: "2 3", length + 1: "2 3", length + 2: "3"} {
		synctest.Test(t, func(t *testing.T) {
			r, w := io.Pipe()
			outbox := jsonrpc.NewOutbox(w)
			var reports []string
			outbox.OnError(func(err error, unsent []jsonrpc.Message) {
				if !errors.Is(err, io.ErrClosedPipe) {
					t.Errorf("the error is %v", err)
				}
				for _, m := range unsent {
					reports = append(reports, string(m.ID))
				}
			})
			outbox.Send(request(1))
			outbox.Send(request(2))
			outbox.Flush()
			outbox.Send(request(3))
			_, _ = io.ReadFull(r, make([]byte, taken))
			_ = r.Close()
			synctest.Wait()
			if got := strings.Join(reports, " "); got != want {
				t.Errorf("after %d bytes, %q are unsent, want %q", taken, got, want)
			}
		})
	}
}

func TestAWriterIsBlockedUntilItsPeerReads(t *testing.T) {
	for _, newWriter := range []func(io.Writer) *jsonrpc.Writer{jsonrpc.NewWriter, jsonrpc.NewOutbox} {
		synctest.Test(t, func(t *testing.T) {
			r, w := io.Pipe()
			writer := newWriter(w)
			writer.Send(jsonrpc.NewNotification("m", nil))
			before := writer.Blocked()
			go writer.Flush()
			synctest.Wait()
			during := writer.Blocked()
			_, _ = r.Read(make([]byte, 100))
			synctest.Wait()
			if before || !during || writer.Blocked() {
				t.Errorf("blocked before the flush: %v, before the read: %v, after it: %v", before, during, writer.Blocked())
			}
		})
	}
}
